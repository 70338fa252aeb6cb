// A small HTTP server on the loopback interface, whose answers a test scripts.
#ifndef LAYERTAP_TESTS_MODELS_MOCK_SERVER_H_
#define LAYERTAP_TESTS_MODELS_MOCK_SERVER_H_

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "layertap/core/file.h"

namespace layertap::testing {

struct MockRequest {
  std::string method;
  std::string path;
  std::string authorization;
  std::string range;
};

struct MockResponse {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // The connection closes after this much of the body, although all of it was announced.
  size_t cut_after = std::string::npos;
};

// Answers one request at a time, on a thread of its own.
class MockServer {
 public:
  using Handler = std::function<MockResponse(const MockRequest&)>;

  explicit MockServer(Handler handler);
  ~MockServer();

  // "http://127.0.0.1:PORT"
  const std::string& url() const { return url_; }
  void SetHandler(Handler handler);
  // What was asked since the last call.
  std::vector<MockRequest> TakeRequests();

 private:
  void Answer(const Descriptor& connection);

  std::mutex mutex_;
  Handler handler_;
  std::vector<MockRequest> requests_;
  Descriptor listener_;
  std::string url_;
  std::thread thread_;
};

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_MODELS_MOCK_SERVER_H_
