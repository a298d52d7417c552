#include "server/job/agent_line.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace glovebox::server {

AgentLine::AgentLine(std::string socket, std::function<void(Segment)> deliver)
    : socket_(std::move(socket)),
      deliver_(std::move(deliver)),
      wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      connections_(deliver_),
      thread_([this] { Run(); }) {}

AgentLine::~AgentLine() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  eventfd_write(wakeup_.get(), 1);
  thread_.join();
}

void AgentLine::FromAgent(Segment segment) {
  constexpr size_t kMostWaiting = 16;
  std::unique_lock lock(mutex_);
  taken_.wait(lock, [&] { return waiting_.size() < kMostWaiting; });
  waiting_.push_back(std::move(segment));
  eventfd_write(wakeup_.get(), 1);
}

void AgentLine::Dial(uint64_t id) {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX, {}};
  socket_.copy(address.sun_path, sizeof address.sun_path - 1);
  if (!fd.valid() || connections_.size() >= 2 * kMostConnections ||
      connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return deliver_({Segment::Kind::kReset, id});
  connections_.Add(id, std::move(fd));
}

void AgentLine::Run() {
  while (true) {
    std::vector<pollfd> fds = {{wakeup_.get(), POLLIN, 0}};
    connections_.AddPolls(fds);
    if (poll(fds.data(), fds.size(), wakeup_.valid() ? -1 : 10) < 0) continue;
    connections_.Service(fds.data() + 1);
    if (eventfd_t ignored = 0; fds[0].revents != 0) eventfd_read(wakeup_.get(), &ignored);
    std::unique_lock lock(mutex_);
    if (stopping_) return;
    const std::deque<Segment> segments = std::exchange(waiting_, {});
    taken_.notify_all();
    lock.unlock();
    for (const Segment& segment : segments) {
      if (segment.kind == Segment::Kind::kOpen) {
        Dial(segment.connection);
      } else {
        connections_.Receive(segment);
      }
    }
  }
}

}  // namespace glovebox::server
