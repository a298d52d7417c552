#include "backend/init/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"
#include "backend/base/subprocess.h"

namespace glovebox::init {
namespace {

// Makes the kernel pick the command, not init, when the container runs out of memory.
void VolunteerForOomKill() {
  prctl(PR_SET_DUMPABLE, 1);  // Until then, this process's own /proc files are root's.
  const absl::StatusOr<Fd> score = Open("/proc/self/oom_score_adj", O_WRONLY);
  if (score.ok()) WriteAll(score->get(), "1000").IgnoreError();
}

[[noreturn]] void BecomeCommand(const wire::Command& command, int in, int out, int err) {
  setsid();
  dup2(in, STDIN_FILENO);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  VolunteerForOomKill();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  umask(022);

  const std::vector<std::string> argv(command.argv().begin(), command.argv().end());
  const std::vector<std::string> env(command.env().begin(), command.env().end());
  std::vector<char*> env_pointers = CStrings(env);
  environ = env_pointers.data();  // execvp searches the PATH that it finds here.
  execvp(argv[0].c_str(), CStrings(argv).data());

  const int error = errno;
  const bool missing = error == ENOENT || error == ENOTDIR;
  const absl::Status status = SystemError(error, absl::StrCat("cannot run ", Quoted(argv[0])));
  const bool searched = missing && argv[0].find('/') == std::string::npos;
  WriteAll(STDERR_FILENO, absl::StrCat("glovebox: ", status.message(),
                                       searched ? " (command not found in PATH)\n" : "\n"))
      .IgnoreError();
  _exit(missing ? 127 : 126);
}

}  // namespace

void RestoreRootModes() {
  for (const char* path : {kWorkspacePath, kHomePath}) {
    struct stat info {};
    if (stat(path, &info) == 0 && (info.st_mode & S_IRWXU) != S_IRWXU) chmod(path, 0755);
  }
}

absl::StatusOr<Child> Spawn(const wire::Command& command) {
  RestoreRootModes();
  if (chdir(command.cwd().c_str()) != 0) {
    const int error = errno;
    return SystemError(error, absl::StrCat("cannot run in the folder ", Quoted(command.cwd())));
  }
  Pipe in;
  if (command.has_stdin()) {
    GB_ASSIGN_OR_RETURN(in, MakePipe());
    SetNonBlocking(in.write.get());
  } else {
    GB_ASSIGN_OR_RETURN(in.read, Open("/dev/null", O_RDONLY));
  }
  GB_ASSIGN_OR_RETURN(Pipe out, MakePipe());
  GB_ASSIGN_OR_RETURN(Pipe err, MakePipe());
  SetNonBlocking(out.read.get());
  SetNonBlocking(err.read.get());

  const pid_t pid = fork();
  if (pid < 0) return SystemError(errno, "cannot start the command");
  if (pid == 0)
    BecomeCommand(command, in.read.get(), out.write.get(),
                  (command.has_log() ? out : err).write.get());
  return Child{pid, std::move(in.write), std::move(out.read), std::move(err.read)};
}

}  // namespace glovebox::init
