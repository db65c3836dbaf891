#include "jit/dependency_file.h"

#include <gmock/gmock.h>

#include <random>

#include "jit/compiler.h"
#include "jit/subprocess.h"
#include "temporary_cache.h"

namespace nock::jit {
namespace {

using testing::ElementsAre;

TEST(DependencyFile, ReadsEscapesAndContinuedLinesOfTheFirstRule) {
  EXPECT_THAT(parse_dependency_file("library: a\\ b.h \\\n c\\#$$.h d\\e.h f\\\\\\ g:h\n\nd.h:\n"),
              ElementsAre("a b.h", "c#$.h", "d\\e.h", "f\\ g:h"));
  EXPECT_THAT(parse_dependency_file(""), ElementsAre());
}

TEST(DependencyFile, RecoversRandomNamesFromTheRealCompiler) {
  const TemporaryCache temporary;
  const std::vector<std::string> pieces = {"a", " ", "#", "$", "'", "é", ":", "%", ",", "=", "("};
  std::mt19937 random(3);
  std::vector<std::string> files = {temporary.scratch() / "source.cpp"};
  std::string text;
  for (int number = 0; number < 200; ++number) {
    std::string header = temporary.scratch() / std::to_string(number);
    for (int piece = 0; piece < 5; ++piece) header += pieces[random() % pieces.size()];
    write_file(header, "");
    text += "#include \"" + header + "\"\n";
    files.push_back(header);
  }
  write_file(files.front(), text);
  std::vector<std::string> command = find_compiler().command;
  command.insert(command.end(), {"-MM", files.front()});
  EXPECT_EQ(parse_dependency_file(run_process(command, temporary.scratch()).output), files);
}

}  // namespace
}  // namespace nock::jit
