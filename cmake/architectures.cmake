# Turns a TORCH_CUDA_ARCH_LIST ("8.6;9.0+PTX", "Ampere Hopper") into nvcc's flags.
# The kernels use nothing newer than sm_75, so the front end runs once, for the oldest
# architecture, and only the assembler runs for each of the others.
function(boxloss_cuda_architectures requested flags_out description_out)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${known}")

  if(requested MATCHES "^ *(All)? *$")
    # sm_80 code also runs on 8.6 to 8.9, sm_100 on 10.3, and sm_120 on 12.1.
    set(numbers "")
    foreach(number 75 80 86 90 100 120)
      if(number IN_LIST known)
        list(APPEND numbers ${number})
      endif()
    endforeach()
    set(with_ptx TRUE)
  else()
    set(with_ptx FALSE)
    if(requested MATCHES "\\+PTX|[A-Z][a-z]")  # torch's named families include PTX
      set(with_ptx TRUE)
    endif()
    string(REGEX REPLACE "\\+PTX|\\+Tegra" "" requested "${requested}")
    foreach(family "Volta=7.0" "Turing=7.5" "Ampere=8.0 8.6" "Ada=8.9" "Hopper=9.0"
                   "Blackwell=10.0 12.0")
      string(REPLACE "=" ";" family "${family}")
      list(GET family 0 name)
      list(GET family 1 members)
      string(REPLACE "${name}" "${members}" requested "${requested}")
    endforeach()
    string(REGEX MATCHALL "[^ ;,]+" entries "${requested}")
    set(numbers "")
    foreach(entry IN LISTS entries)
      string(REGEX REPLACE "^([0-9]+)\\.([0-9])[af]?$" "\\1\\2" number "${entry}")
      if(NOT number IN_LIST known OR number LESS 70)
        message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST has '${entry}'. Expected entries such as 8.6 or "
                            "9.0+PTX, from 7.0 up, that this nvcc knows: ${known}")
      endif()
      list(APPEND numbers ${number})
    endforeach()
  endif()

  list(REMOVE_DUPLICATES numbers)
  list(SORT numbers COMPARE NATURAL)
  list(GET numbers 0 oldest)
  list(TRANSFORM numbers PREPEND sm_ OUTPUT_VARIABLE codes)
  if(with_ptx)
    list(APPEND codes compute_${oldest})
  endif()
  list(JOIN codes "," code_list)
  list(JOIN codes " " description)
  set(${flags_out} "--gpu-architecture=compute_${oldest}" "--gpu-code=${code_list}" PARENT_SCOPE)
  set(${description_out} "${description}" PARENT_SCOPE)
endfunction()
