// Usage: outside ADDRESS REPOSITORY. Prints the patch of one command.
#include <iostream>

#include "client/source/checkout.h"

namespace {

namespace gb = glovebox;

absl::StatusOr<std::string> Job(const std::string& address, const std::string& repository) {
  GB_ASSIGN_OR_RETURN(const auto client, gb::client::Client::Connect({address}));
  GB_ASSIGN_OR_RETURN(const auto session,
                      gb::client::CreateFromRepository(*client, {repository}, {}));
  gb::v1::ExecRequest exec;
  exec.set_session_id(session.session_id());
  exec.set_script("echo from outside > new");
  GB_RETURN_IF_ERROR(client->Exec(exec).status());
  gb::v1::GetDiffRequest request;
  request.set_session_id(session.session_id());
  GB_ASSIGN_OR_RETURN(const auto diff, client->GetDiff(request));
  GB_RETURN_IF_ERROR(client->CloseSession(session.session_id()).status());
  return diff.patch();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const absl::StatusOr<std::string> patch = Job(argv[1], argv[2]);
  std::cout << (patch.ok() ? *patch : patch.status().ToString());
  return patch.ok() ? 0 : 1;
}
