#include "tests/support/git_repo.h"

#include "backend/base/paths.h"
#include "backend/base/subprocess.h"
#include "tests/support/check.h"

namespace glovebox::test {

void Put(const std::string& path, const std::string& content, int mode) {
  Must(MakeFolder(std::string(ParentOf(path)), 0755));
  Must(ReplaceFile(path, content, static_cast<mode_t>(mode)));
}

GitRepo::GitRepo(const Files& files) : folder_(Must(TempFolder::Create())) {
  Git({"init", "--quiet", "--template="});
  for (const auto& [name, content] : files) Put(JoinPath(path(), name), content);
  Commit();
}

std::string GitRepo::Git(std::vector<std::string> arguments, const std::string& input) const {
  arguments.insert(arguments.begin(),
                   {"git", "-C", path(), "-c", "user.name=test", "-c", "user.email=test@invalid"});
  const std::vector<std::string> env = {"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"};
  ProcessResult result = Must(RunProcess({arguments, env}, input));
  INFO(result.err);
  REQUIRE(result.status == 0);
  if (result.out.ends_with('\n')) result.out.pop_back();
  return result.out;
}

std::string GitRepo::Commit() const {
  Git({"add", "--all", "--force"});
  Git({"commit", "--quiet", "--allow-empty", "--message=test"});
  return Head();
}

}  // namespace glovebox::test
