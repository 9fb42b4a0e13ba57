// nvcc reads this in place of glibc's header of the same name, which it then includes.
//
// glibc 2.41 added C23's sinpi and cospi, and 2.42 rsqrt. CUDA before 13.2 has its own, with another
// exception specification, so it cannot compile any file. This hides glibc's; no kernel calls them.
#pragma GCC system_header
#pragma push_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 0
#include_next <bits/mathcalls.h>
#pragma pop_macro("__GLIBC_USE_IEC_60559_FUNCS_EXT_C23")
