#include "jit/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <string_view>
#include <system_error>

#include "base/file.h"
#include "base/text.h"

namespace nock::jit {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with_tmpdir(const std::filesystem::path& folder) {
  std::vector<std::string> variables = {"TMPDIR=" + folder.string()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  }
  return variables;
}

std::string describe_failure(int status) {
  if (WIFSIGNALED(status)) {
    return concat("was stopped by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)),
                  ')');
  }
  return WEXITSTATUS(status) == 0 ? "" : concat("exited with status ", WEXITSTATUS(status));
}

}  // namespace

ProcessResult run_process(std::vector<std::string> command, const std::filesystem::path& scratch) {
  // Not a pipe: a daemon that the program starts, as compiler caches do, would hold it open.
  const std::filesystem::path output = scratch / "output.txt";
  std::vector<std::string> variables = environment_with_tmpdir(scratch);
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> environment = null_terminated(variables);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t process = 0;
  const int error =
      posix_spawn(&process, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return {.failure = "could not start", .output = std::generic_category().message(error)};
  }

  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) < 0) fail_on_file("wait for", command[0]);
  return {.failure = describe_failure(status), .output = read_file(output).value_or("")};
}

}  // namespace nock::jit
