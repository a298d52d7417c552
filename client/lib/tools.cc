// The client's calls on files, named processes and a model's tools that are one request each.
#include "client/lib/calls.h"

namespace glovebox::client {

#define GB_TOOL_CALL(Name)                                                            \
  absl::StatusOr<v1::Name##Response> Client::Name(const v1::Name##Request& request) { \
    return Unary(Connection::Call(*connection_), *connection_->tools,                 \
                 &v1::ToolService::Stub::Name, request);                              \
  }
GB_TOOL_CALL(EditFile)
GB_TOOL_CALL(ListFiles)
GB_TOOL_CALL(DeleteFile)
GB_TOOL_CALL(Grep)
GB_TOOL_CALL(Glob)
GB_TOOL_CALL(StartProcess)
GB_TOOL_CALL(ListProcesses)
GB_TOOL_CALL(ReadProcess)
GB_TOOL_CALL(SignalProcess)
GB_TOOL_CALL(WaitProcess)
GB_TOOL_CALL(ListTools)
#undef GB_TOOL_CALL

absl::StatusOr<v1::ToolResult> Client::CallTool(
    const v1::CallToolRequest& request,
    const std::function<void(const v1::ToolProgress&)>& on_progress, const std::stop_token& stop) {
  const auto kept = connection_->KeepLeaseMeanwhile(request.session_id());
  Connection::Call call(*connection_);
  const std::stop_callback cancel(stop, [&] { call.context()->TryCancel(); });
  const auto reader = connection_->tools->CallTool(call.context(), request);
  std::optional<v1::ToolResult> result;
  for (v1::CallToolResponse message; reader->Read(&message);) {
    if (message.has_progress() && on_progress) on_progress(message.progress());
    if (message.has_result()) result = std::move(*message.mutable_result());
  }
  GB_RETURN_IF_ERROR(call.Translate(reader->Finish()));
  if (!result) return BadReply("no result");
  return *std::move(result);
}

}  // namespace glovebox::client
