// Subcommands that give a model its tools.
#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <filesystem>

#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "client/cli/flags.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommands.h"
#include "client/cli/terminal.h"
#include "client/mcp/patch_file.h"
#include "client/mcp/server.h"

namespace glovebox::cli {
namespace {

constexpr char kInstructions[] =
    "These tools work in a sandbox, on its own copy of the project. Use them, and no others, to "
    "read, change and run it.";

// A client starts its servers in any folder, which may not be writable.
absl::StatusOr<std::string> PatchFolder() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state == '/';
  if (!has_state && home == nullptr)
    return Error(Reason::kBadRequest, "HOME is not set, so give --patch");
  const std::string folder =
      absl::StrCat(has_state ? state : home, has_state ? "" : "/.local/state", "/glovebox/patches");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return folder;
  return SystemError(error.value(), "give --patch, since it cannot make " + Quoted(folder));
}

absl::StatusOr<int> ServeOwnSession(Invocation& in, CreateFlags& create, std::string path,
                                    v1::GetDiffRequest request, const AuditFlag& audit) {
  GB_RETURN_IF_ERROR(audit.Check());
  if (!path.empty()) GB_RETURN_IF_ERROR(CheckWritable(path));
  GB_ASSIGN_OR_RETURN(const std::string folder, path.empty() ? PatchFolder() : std::string());
  Interrupts interrupts;
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  // This one is not cancelled by a signal, so that it can still take the patch.
  GB_ASSIGN_OR_RETURN(const auto saver, in.Connect());
  const auto watch = interrupts.Cancel(*client);
  GB_ASSIGN_OR_RETURN(const v1::CreateSessionResponse session, create.Create(*client));
  NoteWaivers(session);
  const std::string& id = session.session_id();
  request.set_session_id(id);
  if (path.empty()) path = absl::StrCat(folder, "/", id.substr(0, 16), ".patch");
  Note("serving " + id + "; the patch goes to " + path);

  mcp::PatchFile file(path);
  const auto save = [&]() -> absl::StatusOr<v1::GetDiffResponse> {
    GB_ASSIGN_OR_RETURN(v1::GetDiffResponse diff, saver->GetDiff(request));
    if (diff.patch().empty() && !folder.empty() && access(path.c_str(), F_OK) != 0) return diff;
    GB_ASSIGN_OR_RETURN(const std::string aside, file.Save(diff.patch()));
    if (!aside.empty()) Note("the patch of an earlier run is now " + aside);
    return diff;
  };
  const auto save_meanwhile = [&] {  // In case this program is killed.
    if (const absl::Status saved = save().status(); !saved.ok())
      Note(absl::StrCat("the patch cannot be saved for now: ", saved.message()));
  };
  const absl::Status served =
      mcp::Serve(*client,
                 {.session_id = id,
                  .version = GLOVEBOX_VERSION,
                  .instructions = absl::StrCat(
                      kInstructions, " The user gets your changes as the patch ", path, "."),
                  .on_quiet = save_meanwhile},
                 interrupts.AsDeadline());
  const absl::StatusOr<v1::GetDiffResponse> diff = save();
  if (!diff.ok()) {
    Note("the patch was not saved, so " + id + " stays open for `glovebox diff` and `close`");
    return diff.status();
  }
  NoteLeftOut(*diff);
  Note(diff->patch().empty() ? "nothing has changed" : "saved the patch as " + path);
  GB_RETURN_IF_ERROR(CloseAndSave(*saver, id, audit).status());
  return served.ok() ? absl::StatusOr<int>(0) : served;
}

absl::StatusOr<int> Mcp(Invocation& in) {
  std::string session;
  std::string patch;
  in.Text("--session", "ID", session, "Serve a session that exists, and leave it open");
  in.Text("--patch", "OUT", patch,
          "Where to save the patch. Default: below ~/.local/state/glovebox");
  CreateFlags create(in, true);
  DiffFlags diff_flags(in);
  const AuditFlag audit(in);
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  GB_ASSIGN_OR_RETURN(const v1::GetDiffRequest diff, diff_flags.Request());
  if (session.empty()) return ServeOwnSession(in, create, patch, diff, audit);

  GB_RETURN_IF_ERROR(in.CheckOnly("--session", {"--address", "--tls-dir"}));
  in.PreferAgentAddress();
  Interrupts interrupts;
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  const auto watch = interrupts.Cancel(*client);
  GB_RETURN_IF_ERROR(mcp::Serve(*client,
                                {.session_id = LossyUtf8(session),
                                 .version = GLOVEBOX_VERSION,
                                 .instructions = kInstructions},
                                interrupts.AsDeadline()));
  return 0;
}

absl::StatusOr<int> Tool(Invocation& in) {
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 3));
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  SandboxOutput out(STDOUT_FILENO, false);
  if (arguments.size() == 1) {
    v1::ListToolsRequest request;
    request.set_session_id(arguments[0]);
    GB_ASSIGN_OR_RETURN(const v1::ListToolsResponse tools, client->ListTools(request));
    if (in.json()) return PrintJson(tools);
    for (const v1::Tool& tool : tools.tools())
      GB_RETURN_IF_ERROR(out.sink()(absl::StrCat(tool.name(), ": ", tool.description(), "\n")));
    return 0;
  }
  v1::CallToolRequest request;
  request.set_session_id(arguments[0]);
  request.set_name(LossyUtf8(arguments[1]));
  if (arguments.size() == 3 &&
      !google::protobuf::util::JsonStringToMessage(arguments[2], request.mutable_arguments()).ok())
    return in.UsageError(R"(give the arguments as one JSON object, such as '{"command": "ls"}')");
  GB_ASSIGN_OR_RETURN(const v1::ToolResult result, client->CallTool(request));
  if (in.json()) return PrintJson(result);
  GB_RETURN_IF_ERROR(out.sink()(result.text() + "\n"));
  return result.is_error() ? 1 : 0;
}

}  // namespace

const Subcommand kMcp = {"mcp", "--repo DIR [--patch OUT] | --session ID",
                         "Serve a session's tools to an MCP client, on stdin and stdout", R"(
With --repo, or any other source of `create`, it makes a session, and saves the patch and closes it
when the client goes. With --session it needs only the agent's socket, and uses
$GLOVEBOX_AGENT_ADDRESS if that is set.

  claude mcp add glovebox -- glovebox mcp --repo "$PWD" --patch "$PWD/fix.patch"
)",
                         Mcp};

const Subcommand kTool = {"tool", "ID [NAME [JSON]]", "Call a tool as a model would, or list them",
                          R"(
It prints what the model would read, and exits with 1 if that is an error.

  glovebox tool $id grep '{"pattern": "def main", "context": 2}'
)",
                          Tool};

}  // namespace glovebox::cli
