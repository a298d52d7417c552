// Results as a model should see them. Every front end gets its text from here.
// The text is always valid UTF-8 and bounded, and says what was cut and how to get the rest.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "glovebox/v1/tools.pb.h"

namespace glovebox::text {

std::string RenderExec(const std::vector<std::string>& argv, const v1::ExecResponse& response);
std::string RenderWrite(const std::string& path, const v1::WriteFileResponse& response);
std::string RenderGrep(const v1::GrepRequest& request, const v1::GrepResponse& response);
std::string RenderGlob(const v1::GlobRequest& request, const v1::GlobResponse& response);

// Numbers the lines of a read as its content arrives, in bounded memory.
class NumberedLines {
 public:
  explicit NumberedLines(uint64_t first_line) : next_line_(std::max<uint64_t>(first_line, 1)) {}

  void Add(absl::string_view content);
  // `remaining_lines` follow the content.
  std::string Finish(const std::string& path, uint64_t remaining_lines);

 private:
  void EndLine();

  std::string text_;
  std::string line_;
  uint64_t line_bytes_ = 0;
  uint64_t next_line_;
  uint64_t unshown_lines_ = 0;
};

}  // namespace glovebox::text
