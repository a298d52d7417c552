// glovebox-init: PID 1 of a command container. It reports its confinement, waits for one command,
// runs it, and exits when the daemon hangs up, which kills whatever is left in the container.
#include <unistd.h>

#include "backend/base/errors.h"
#include "backend/base/fd.h"
#include "backend/init/helpers.h"
#include "backend/init/protect.h"
#include "backend/init/supervisor.h"
#include "backend/wire/frames.h"
#include "backend/wire/guest.pb.h"
#include "backend/wire/observe.h"

namespace glovebox::init {
namespace {

absl::Status Main() {
  GB_RETURN_IF_ERROR(wire::SendHello());
  GB_RETURN_IF_ERROR(ProtectInit());
  wire::FrameReader reader;
  GB_ASSIGN_OR_RETURN(const std::optional<wire::Frame> frame, ReadFrame(STDIN_FILENO, reader));
  if (!frame) return absl::OkStatus();
  wire::Command command;
  if (frame->type != wire::FrameType::kCommand || !command.ParseFromString(frame->payload) ||
      command.argv().empty()) {
    return Error(Reason::kInternal, "the first frame is not a command");
  }
  return Supervise(command, reader);
}

}  // namespace
}  // namespace glovebox::init

int main(int argc, char** argv) {
  // Anywhere else, the kill(-1) that ends a command would hit all of the user's processes.
  if (getpid() != 1) return glovebox::init::RunHelper({argv + 1, argv + argc});
  const absl::Status status = glovebox::init::Main();
  if (status.ok()) return 0;
  glovebox::WriteAll(STDERR_FILENO, absl::StrCat("glovebox-init: ", status.message(), "\n"))
      .IgnoreError();
  return 1;
}
