// Uninitialised working memory. std::vector would be shared between the instruction sets.
#pragma once

#include <cstdint>
#include <new>

#include "math/target.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Element>
class Buffer {
 public:
  explicit Buffer(int64_t count)
      : memory_(::operator new(count * sizeof(Element) + kAlignment)),
        data_(reinterpret_cast<Element*>(
            divide_up(reinterpret_cast<uintptr_t>(memory_), kAlignment) * kAlignment)) {}
  ~Buffer() { ::operator delete(memory_); }
  Buffer(const Buffer&) = delete;

  Element* data() const { return data_; }
  Element& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr uintptr_t kAlignment = 64;

  void* memory_;
  Element* data_;
};

}  // namespace boxloss::BOXLOSS_TARGET
