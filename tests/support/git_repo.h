#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/base/temp_folder.h"

namespace glovebox::test {

using Files = std::map<std::string, std::string>;  // Content by path.

// Writes a file, making its folders.
void Put(const std::string& path, const std::string& content, int mode = 0644);

// A temporary repository, driven by the real git. Any failure ends the test.
class GitRepo {
 public:
  // With one commit, of `files`.
  explicit GitRepo(const Files& files = {{"README", "hello\n"}});

  const std::string& path() const { return folder_.path(); }
  // Returns git's stdout, without its last newline.
  std::string Git(std::vector<std::string> arguments, const std::string& input = "") const;
  // Commits everything in the folder, ignored files too, and returns the commit's id.
  std::string Commit() const;
  std::string Head() const { return Git({"rev-parse", "HEAD"}); }

 private:
  TempFolder folder_;
};

}  // namespace glovebox::test
