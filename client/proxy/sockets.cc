#include "client/proxy/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "backend/base/errors.h"

namespace glovebox::proxy {
namespace {

sockaddr_in Loopback(uint16_t port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

Fd NewSocket() {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

}  // namespace

absl::StatusOr<Listener> ListenOnLoopback() {
  Fd fd = NewSocket();
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  if (!fd.valid() || bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(fd.get(), 1024) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return SystemError(errno, "cannot find a free port for the proxy");
  }
  return Listener{std::move(fd), ntohs(address.sin_port)};
}

absl::StatusOr<Fd> ConnectToLoopback(uint16_t port) {
  Fd fd = NewSocket();
  const sockaddr_in address = Loopback(port);
  if (fd.valid() &&
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return fd;
  return SystemError(errno, "cannot reach the proxy");
}

}  // namespace glovebox::proxy
