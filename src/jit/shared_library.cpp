#include "jit/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace nock::jit {

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail(ErrorKind::kRuntime, "cannot load a library: ", dlerror());
}

SharedLibrary::~SharedLibrary() { dlclose(handle_); }

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    fail(ErrorKind::kRuntime, path_, " has no symbol '", name, "'; is it declared extern \"C\"?");
  }
  return address;
}

}  // namespace nock::jit
