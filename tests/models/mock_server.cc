#include "layertap/tests/models/mock_server.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <sstream>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"

namespace layertap::testing {
namespace {

std::string HeaderOf(const std::string& text, const std::string& name) {
  const size_t found = text.find("\r\n" + name + ": ");
  if (found == std::string::npos) return "";
  const size_t begin = found + name.size() + 4;
  return text.substr(begin, text.find('\r', begin) - begin);
}

}  // namespace

MockServer::MockServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 16) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    throw std::runtime_error("the mock server cannot listen");
  }
  url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    while (true) {
      const Descriptor connection(accept(listener_.get(), nullptr, nullptr));
      if (connection.get() < 0) return;
      Answer(connection);
    }
  });
}

MockServer::~MockServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void MockServer::SetHandler(Handler handler) {
  const std::lock_guard lock(mutex_);
  handler_ = std::move(handler);
}

std::vector<MockRequest> MockServer::TakeRequests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::Answer(const Descriptor& connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n"); text += c) {
    if (recv(connection.get(), &c, 1, 0) != 1) return;
  }
  MockRequest request = {.authorization = HeaderOf(text, "Authorization"),
                         .range = HeaderOf(text, "Range")};
  std::istringstream(text) >> request.method >> request.path;

  const std::lock_guard lock(mutex_);
  requests_.push_back(request);
  MockResponse response = handler_(request);
  response.headers.emplace("Content-Length", absl::StrCat(response.body.size()));
  std::string reply = absl::StrCat("HTTP/1.1 ", response.status, " Mock\r\nConnection: close\r\n");
  for (const auto& [name, value] : response.headers) {
    absl::StrAppend(&reply, name, ": ", value, "\r\n");
  }
  reply += "\r\n";
  if (request.method != "HEAD") reply += response.body.substr(0, response.cut_after);
  send(connection.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

}  // namespace layertap::testing
