#include "backend/init/proxy_port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "backend/base/errors.h"
#include "backend/base/paths.h"

namespace glovebox::init {

absl::Status ProxyPort::Listen() {
  listener_ = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  setsockopt(listener_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);  // For a shared loopback.
  const sockaddr_in address{AF_INET, htons(kProxyPort), {htonl(INADDR_LOOPBACK)}, {}};
  if (!listener_.valid() ||
      bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), 1024) != 0) {
    return SystemError(errno, "cannot listen for the proxy's connections");
  }
  return absl::OkStatus();
}

absl::Status ProxyPort::ListenAsAgentSocket() {
  listener_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  last_id_ = kFirstSocketConnection;
  sockaddr_un address{AF_UNIX, {}};
  absl::string_view(kAgentSocketPath).copy(address.sun_path, sizeof address.sun_path - 1);
  if (!listener_.valid() ||
      bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), 1024) != 0)
    return SystemError(errno, "cannot listen for the agent's calls");
  return absl::OkStatus();
}

void ProxyPort::Close() {
  listener_.Close();
  connections_.Clear();
}

void ProxyPort::AddPolls(std::vector<pollfd>& fds) const {
  fds.push_back({connections_.size() < kMostConnections ? listener_.get() : -1, POLLIN, 0});
  connections_.AddPolls(fds);
}

void ProxyPort::Service(const pollfd* fds) {
  connections_.Service(fds + 1);
  if (fds[0].revents == 0) return;
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket.valid()) return;
  send_({Segment::Kind::kOpen, ++last_id_});
  connections_.Add(last_id_, std::move(socket));
}

}  // namespace glovebox::init
