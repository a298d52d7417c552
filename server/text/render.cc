#include "server/text/render.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "backend/base/text_fields.h"

namespace glovebox::text {
namespace {

constexpr size_t kExecTextBytes = 16'000;
constexpr size_t kSearchTextBytes = size_t{40} * 1024;
constexpr size_t kReadTextBytes = size_t{256} * 1024;
constexpr size_t kLineBytes = 2000;

std::string Ending(const v1::ExecResponse& response) {
  if (!response.stop_reason().empty()) return "(stopped: " + response.stop_reason() + ")";
  switch (response.outcome()) {
    case v1::OUTCOME_EXITED:
      return absl::StrCat("(exit code: ", response.exit_code(), ")");
    case v1::OUTCOME_SIGNALED:
      return absl::StrCat("(killed by signal ", response.signal(), ")");
    case v1::OUTCOME_TIMED_OUT:
      return "(timed out and was killed; its output so far follows)";
    case v1::OUTCOME_OUTPUT_LIMIT:
      return "(stopped: it wrote too much output; send that to a file)";
    default:
      return "(cancelled)";
  }
}

// Cuts further at the place where bytes were already dropped, so there is one gap to report.
std::string Section(absl::string_view name, absl::string_view bytes, uint64_t dropped,
                    uint64_t cut_offset, size_t budget) {
  if (bytes.empty() && dropped == 0) return "";
  std::string body(bytes);
  if (dropped != 0 || bytes.size() > budget) {
    const size_t middle =
        dropped != 0 ? std::min<size_t>(cut_offset, bytes.size()) : bytes.size() / 2;
    const size_t head = std::min(middle, budget / 2);
    const size_t tail = std::min(bytes.size() - middle, budget / 2);
    body = absl::StrCat(bytes.substr(0, head), "\n... (", dropped + bytes.size() - head - tail,
                        " bytes omitted; send the output to a file to read it all) ...\n",
                        bytes.substr(bytes.size() - tail));
  }
  return absl::StrCat("\n--- ", name, " ---\n", absl::StripTrailingAsciiWhitespace(body));
}

template <typename Response>
std::string Rows(const std::vector<std::string>& rows, const Response& response,
                 const std::string& none) {
  std::string text = rows.empty() ? none : "";
  size_t shown = 0;
  for (; shown < rows.size() && text.size() + rows[shown].size() < kSearchTextBytes; ++shown) {
    absl::StrAppend(&text, shown == 0 ? "" : "\n", rows[shown]);
  }
  if (response.truncated() || shown < rows.size()) {
    absl::StrAppend(&text, "\n... (results truncated at ", shown, "; narrow the search)");
  }
  if (response.incomplete()) text += "\n... (some files or folders could not be read)";
  return text;
}

}  // namespace

std::string RenderExec(const std::vector<std::string>& argv, const v1::ExecResponse& response) {
  std::string command;
  for (const std::string& word : argv) absl::StrAppend(&command, " ", ShellWord(word));
  if (command.size() > kLineBytes) command.replace(kLineBytes, std::string::npos, "...");
  std::string text = absl::StrCat("$", command, "\n", Ending(response));
  for (const int limit : response.limits_hit()) {
    if (limit == v1::LIMIT_MEMORY) text += "\n(a process was killed at the memory limit)";
    if (limit == v1::LIMIT_PIDS) text += "\n(a fork was refused at the process limit)";
    if (limit == v1::LIMIT_LOG) text += "\n(the log file is full, and lacks the end)";
    if (limit == v1::LIMIT_DISK) text += "\n(the disk is full; delete some files)";
  }
  const size_t budget = kExecTextBytes - text.size() - 256;
  const size_t out =
      std::min(response.stdout().size(), budget - std::min(response.stderr().size(), budget / 2));
  text += Section("stdout", response.stdout(), response.stdout_dropped_bytes(),
                  response.stdout_cut_offset(), out);
  text += Section("stderr", response.stderr(), response.stderr_dropped_bytes(),
                  response.stderr_cut_offset(), budget - out);
  return LossyUtf8(text);
}

std::string RenderWrite(const std::string& path, const v1::WriteFileResponse& response) {
  return absl::StrCat(response.created() ? "Created " : "Replaced ", Printable(path), " (",
                      response.size(), " bytes)");
}

std::string RenderGrep(const v1::GrepRequest& request, const v1::GrepResponse& response) {
  std::vector<std::string> rows;
  for (const v1::GrepMatch& match : response.matches()) {
    rows.push_back(absl::StrCat(Printable(PathOf(match)), ":", match.line(), ": ", match.text(),
                                match.clipped() ? " ... (line clipped)" : ""));
  }
  return Rows(
      rows, response,
      "No matches found for " + Quoted(TextOrRaw(request.pattern(), request.raw_pattern())));
}

std::string RenderGlob(const v1::GlobRequest& request, const v1::GlobResponse& response) {
  std::vector<std::string> rows;
  for (const v1::Path& file : response.files()) rows.push_back(Printable(PathOf(file)));
  return Rows(rows, response,
              "No files matched " + Quoted(TextOrRaw(request.pattern(), request.raw_pattern())));
}

void NumberedLines::Add(absl::string_view content) {
  while (!content.empty()) {
    const absl::string_view piece = content.substr(0, content.find('\n'));
    absl::StrAppend(&line_, piece.substr(0, kLineBytes - line_.size()));
    line_bytes_ += piece.size();
    if (piece.size() == content.size()) return;
    content.remove_prefix(piece.size() + 1);
    EndLine();
  }
}

void NumberedLines::EndLine() {
  if (text_.size() >= kReadTextBytes) {
    ++unshown_lines_;
  } else {
    absl::StrAppendFormat(&text_, "%s%6d | %s", text_.empty() ? "" : "\n", next_line_++,
                          LossyUtf8(absl::StripSuffix(line_, "\r")));
    if (line_bytes_ > line_.size())
      absl::StrAppend(&text_, " ... (line clipped; it has ", line_bytes_, " bytes)");
  }
  line_.clear();
  line_bytes_ = 0;
}

std::string NumberedLines::Finish(const std::string& path, uint64_t remaining_lines) {
  if (line_bytes_ != 0) EndLine();
  if (text_.empty()) return absl::StrCat("(empty file: ", Printable(path), ")");
  if (const uint64_t more = unshown_lines_ + remaining_lines; more != 0) {
    absl::StrAppend(&text_, "\n... (", more, " more lines; use offset=", next_line_,
                    " to continue)");
  }
  return std::move(text_);
}

}  // namespace glovebox::text
