#pragma once

#include <string>
#include <vector>

#include "backend/base/fd.h"
#include "backend/base/temp_folder.h"
#include "backend/repo/git.h"

namespace glovebox::repo {

// The real `git`, in a private bare repository that borrows objects and nothing else. So it sees no
// setting, hook, filter or remote of the lender's, and what it writes goes when this does.
class GitProgram {
 public:
  static absl::StatusOr<GitProgram> Borrowing(const std::vector<std::string>& object_folders);

  const std::string& path() const { return folder_.path(); }
  std::string objects() const { return path() + "/objects"; }

  struct Options {
    absl::string_view input = {};
    Reason reason = Reason::kInternal;  // Of a failure, whose message is git's own.
    ByteSink sink = nullptr;            // Takes stdout, in place of the result.
    int work_tree = -1;                 // An open folder.
  };
  // Returns stdout, trimmed.
  absl::StatusOr<std::string> Run(std::vector<std::string> arguments, const Options& options) const;

 private:
  explicit GitProgram(TempFolder folder) : folder_(std::move(folder)) {}
  TempFolder folder_;
};

// For a repository's info/attributes. It outranks a tree's own, so that files are raw bytes.
inline constexpr char kRawAttributes[] =
    "* -text -crlf -eol -ident -filter -working-tree-encoding\n";

}  // namespace glovebox::repo
