#include "jit/toolchain.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

#include "base/disk_cache.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "jit/compiler.h"
#include "jit/dependency_file.h"
#include "jit/subprocess.h"

// Only the compiler knows which headers a source includes, so a library takes two cache entries.
// The recipe's key covers all that is known beforehand, and its entry is the compiler's list of
// headers. The library's key covers the recipe's key and the contents of those headers.

namespace nock::jit {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

// GCC makes inline variables unique across the process. A library built from an edited header
// would then read the old library's values, and neither could be unloaded. Clang does no such
// thing, and refuses the flag.
constexpr const char* kSeparateInlineVariables = "-fno-gnu-unique";

/// A compiler that refuses a flag names it. Any other failure is left for the real run to report.
bool accepts_flag(const Compiler& compiler, const std::string& flag, const fs::path& scratch) {
  Strings command = compiler.command;
  command.insert(command.end(), {flag, "-E", "-x", "c++", "/dev/null"});
  return run_process(command, scratch).output.find(flag) == std::string::npos;
}

/// What `-march=native` stands for here. Machines that share a home folder may differ in it.
std::string host_processor() {
  std::ifstream info("/proc/cpuinfo");
  std::string description;
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* field : {"model", "flags", "CPU ", "Features"}) {
      if (line.starts_with(field)) description += line;
    }
  }
  return description;
}

std::string recipe_key(const Source& source, const Compiler& compiler) {
  Hash hash;
  hash.add(NOCK_VERSION).add(compiler.identity).add(include_directory().native());
  hash.add(source.text).add_list(source.compile_flags).add_list(source.link_flags);
  hash.add(source.dependency_versions).add_list(source.flags_if_accepted);
  for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    hash.add(environment_variable(name).value_or(""));
  }
  const auto is_native = [](const std::string& flag) { return flag.ends_with("=native"); };
  if (std::ranges::any_of(source.compile_flags, is_native)) hash.add(host_processor());
  return hash.finish();
}

/// Gives nothing if a header cannot be read.
std::optional<std::string> library_key(const std::string& recipe, const Strings& headers) {
  Hash hash;
  hash.add(recipe);
  for (const std::string& header : headers) {
    const std::optional<std::string> contents = read_file(header);
    if (!contents) return std::nullopt;
    hash.add(header).add(*contents);
  }
  return hash.finish();
}

std::shared_ptr<SharedLibrary> load_cached(const DiskCache& cache, const std::string& recipe) {
  const auto manifest = cache.find(recipe);
  if (!manifest) return nullptr;
  Strings headers;
  std::istringstream lines(manifest->contents);
  for (std::string line; std::getline(lines, line);) headers.push_back(line);
  const auto key = library_key(recipe, headers);
  const auto entry = key ? cache.find(*key) : std::nullopt;
  if (!entry) return nullptr;
  log(LogLevel::kDebug, "loading ", entry->path, " from the cache");
  return std::make_shared<SharedLibrary>(entry->path);
}

/// Unlike the modification time, this cannot be set back.
std::pair<time_t, long> change_time(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail_on_file("read", path);
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

struct Compilation {
  std::string key;
  std::string library;
  Strings headers;
  /// If so, `key` may describe other headers than the compiler read.
  bool overlapped_edit;
};

Compilation compile(const Source& source, const Compiler& compiler, const std::string& recipe,
                    const fs::path& folder) {
  const std::string input = folder / "source.cpp";
  const std::string rule = folder / "source.d";
  const std::string output = folder / "library.so";
  write_file(input, source.text);

  Strings command = compiler.command;
  const auto append = [&](const Strings& words) {
    command.insert(command.end(), words.begin(), words.end());
  };
  append({"-std=c++20", "-fPIC", "-shared", "-I", include_directory()});
  if (accepts_flag(compiler, kSeparateInlineVariables, folder)) append({kSeparateInlineVariables});
  append(source.compile_flags);
  for (const std::string& flag : source.flags_if_accepted) {
    if (accepts_flag(compiler, flag, folder)) append({flag});
  }
  append({"-MMD", "-MF", rule, "-MT", "library", input, "-o", output});
  append(source.link_flags);
  log(LogLevel::kInfo, "running ", join(command, " "));
  const ProcessResult result = run_process(command, folder);
  const auto refuse = [&](const std::string& problem) {
    return Error(ErrorKind::kCompile, concat("the C++ compiler '", join(compiler.command, " "),
                                             "' ", problem, '\n', result.output));
  };
  if (!result.failure.empty()) throw refuse(result.failure);
  if (!result.output.empty()) log(LogLevel::kInfo, result.output);

  const auto library = read_file(output);
  const auto dependencies = read_file(rule);
  if (!library || !dependencies) throw refuse("wrote no library; set CXX to GCC or Clang");
  Strings headers = parse_dependency_file(*dependencies);
  std::erase(headers, input);
  const auto key = library_key(recipe, headers);
  if (!key) throw refuse("used headers that cannot all be read now: " + join(headers, ", "));
  const bool overlapped_edit = std::ranges::any_of(
      headers,
      [start = change_time(input)](const auto& path) { return change_time(path) > start; });
  return {.key = *key, .library = *library, .headers = headers, .overlapped_edit = overlapped_edit};
}

}  // namespace

Built build(const Source& source) {
  const DiskCache cache;
  const Compiler compiler = find_compiler();
  const std::string recipe = recipe_key(source, compiler);
  if (auto library = load_cached(cache, recipe)) return {.library = std::move(library)};

  const DiskCache::Builder builder(cache, recipe);
  if (auto library = load_cached(cache, recipe)) return {.library = std::move(library)};

  if (!source.progress_message.empty()) {
    std::fputs((source.progress_message + '\n').c_str(), stderr);
  }
  Compilation compilation = compile(source, compiler, recipe, builder.folder());
  // The same key twice running also shows that the headers held still. A file server whose clock
  // is ahead makes every compile look overlapped.
  for (std::string previous; compilation.overlapped_edit && compilation.key != previous;) {
    previous = compilation.key;
    compilation = compile(source, compiler, recipe, builder.folder());
  }
  // Perhaps only the list of headers was missing, and someone is loading this library right now.
  auto entry = cache.find(compilation.key);
  if (!entry) entry = builder.publish(compilation.key, compilation.library);
  builder.publish(recipe, join(compilation.headers, "\n"));
  return {.library = std::make_shared<SharedLibrary>(entry->path), .compiled = true};
}

fs::path include_directory() {
  static const fs::path directory = [] {
    // Any constant will do, but an exported function's address may be the caller's stub.
    Dl_info library{};
    dladdr(static_cast<const void*>(kSeparateInlineVariables), &library);
    return fs::canonical(library.dli_fname).parent_path().parent_path() / "include";
  }();
  return directory;
}

}  // namespace nock::jit
