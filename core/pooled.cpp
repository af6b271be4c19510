#include <new>

#include <tandem/core/pooled.h>

namespace tandem::detail {
namespace {

constexpr size_t granule = 16;
constexpr int longest_list = 1024;  // so that one huge graph does not keep its memory for good

#ifdef __SANITIZE_ADDRESS__
constexpr size_t largest_pooled = 0;  // recycling would hide a use after free
#else
constexpr size_t largest_pooled = 1024;
#endif

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* first;
  int room;  // 0 before the thread's lists are opened, and after they are closed
};

// Trivial, so that using it needs no guard, and is safe while the thread ends.
thread_local FreeList free_lists[largest_pooled / granule + 1];

struct OpenLists {
  OpenLists() {
    for (FreeList& list : free_lists)
      list.room = longest_list;
  }

  ~OpenLists() {
    for (FreeList& list : free_lists) {
      while (FreeBlock* block = list.first) {
        list.first = block->next;
        ::operator delete(block);
      }
      list.room = 0;
    }
  }
};

bool is_pooled(size_t bytes) {
  return bytes > 0 && bytes <= largest_pooled;
}

size_t free_list_of(size_t bytes) {
  return (bytes + granule - 1) / granule;
}

}  // namespace

void* pooled_allocate(size_t bytes) {
  if (!is_pooled(bytes)) return ::operator new(bytes);

  FreeList& list = free_lists[free_list_of(bytes)];
  if (FreeBlock* block = list.first) {
    list.first = block->next;
    ++list.room;
    return block;
  }

  thread_local const OpenLists open_lists;
  return ::operator new(free_list_of(bytes) * granule);
}

void pooled_free(void* memory, size_t bytes) noexcept {
  if (!is_pooled(bytes) || free_lists[free_list_of(bytes)].room == 0) return ::operator delete(memory);

  FreeList& list = free_lists[free_list_of(bytes)];
  list.first = new (memory) FreeBlock{list.first};
  --list.room;
}

}  // namespace tandem::detail
