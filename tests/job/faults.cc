// Preloaded into the program under test, this counts the calls that change the disk.
//
//   FAULT=kill FAULT_AT=N    SIGKILL in place of call N
//   FAULT=stop FAULT_AT=N    SIGSTOP before call N
//   FAULT=full FAULT_AT=N    call N and all later ones that take space fail with ENOSPC
//   FAULT=slow-write         every write takes 10 ms longer
//   FAULT=slow-read          every read of a file takes 10 ms longer
//   FAULT=held-sync          a sync waits until there is a file "go-on" in the current folder
//   FAULT=unreadable         opening a file whose name holds "locked" fails with EACCES
//   FAULT=restless           opening a file whose name holds "restless" appends to it
//   FAULT=log-opens          the path of each file that is opened is printed on stdout
//   FAULT=local-locks        every lock is granted, as if each process had a machine to itself, and
//                            every sync takes 10 ms longer
#include <dlfcn.h>
#include <linux/fcntl.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

std::atomic<long> calls = 0;

bool FaultIs(std::string_view name) {
  const char* fault = std::getenv("FAULT");
  return fault != nullptr && fault == name;
}

void Dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

// Whether the disk is full.
bool Count() {
  const char* text = std::getenv("FAULT_AT");
  const long at = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  const long call = ++calls;
  if (call == at && FaultIs("kill")) std::raise(SIGKILL);
  if (call == at && FaultIs("stop")) std::raise(SIGSTOP);
  return call >= at && FaultIs("full");
}

int Fail(int error) {
  errno = error;
  return -1;
}

template <typename Result, typename... Arguments>
Result Real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// The labels give these the names of the C library's functions, without their declarations.
ssize_t Write(int fd, const void* bytes, size_t size) asm("write");
ssize_t WriteAt(int fd, const void* bytes, size_t size, off_t offset) asm("pwrite");
ssize_t Read(int fd, void* bytes, size_t size) asm("read");
int Open(const char* path, int flags, mode_t mode) asm("open");
int Rename(const char* from, const char* to) asm("rename");
int RenameAt(int from_folder, const char* from, int to_folder, const char* to,
             unsigned flags) asm("renameat2");
int Control(int fd, int command, void* argument) asm("fcntl");
int Unlink(const char* path) asm("unlink");
int SyncData(int fd) asm("fdatasync");

ssize_t Write(int fd, const void* bytes, size_t size) {
  return fd > 2 && Count() ? Fail(ENOSPC) : Real<ssize_t>("write", fd, bytes, size);
}

ssize_t WriteAt(int fd, const void* bytes, size_t size, off_t offset) {
  if (FaultIs("slow-write")) Dawdle();
  // The first half lands before the fault, which leaves a torn row or record.
  Real<ssize_t>("pwrite", fd, bytes, size / 2, offset);
  return Count() ? Fail(ENOSPC) : Real<ssize_t>("pwrite", fd, bytes, size, offset);
}

ssize_t Read(int fd, void* bytes, size_t size) {
  if (FaultIs("slow-read")) Dawdle();
  return Real<ssize_t>("read", fd, bytes, size);
}

int Open(const char* path, int flags, mode_t mode) {
  if (FaultIs("log-opens")) dprintf(1, "opened %s\n", path);
  if (FaultIs("restless") && std::string_view(path).find("restless.") != std::string_view::npos) {
    Real<ssize_t>("write", Real<int>("open", path, O_WRONLY | O_APPEND, mode), "!", size_t{1});
  }
  const bool locked =
      FaultIs("unreadable") && std::string_view(path).find("locked") != std::string_view::npos;
  return locked ? Fail(EACCES) : Real<int>("open", path, flags, mode);
}

int Rename(const char* from, const char* to) {
  return Count() ? Fail(ENOSPC) : Real<int>("rename", from, to);
}

int RenameAt(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return Count() ? Fail(ENOSPC) : Real<int>("renameat2", from_folder, from, to_folder, to, flags);
}

int Control(int fd, int command, void* argument) {
  if (FaultIs("local-locks") && command == F_OFD_SETLK) return 0;
  return Real<int>("fcntl", fd, command, argument);
}

int Unlink(const char* path) {
  Count();
  return Real<int>("unlink", path);
}

int SyncData(int fd) {
  if (FaultIs("local-locks")) Dawdle();
  while (FaultIs("held-sync") && Real<int>("access", "go-on", 0) != 0) Dawdle();
  return Count() ? Fail(ENOSPC) : Real<int>("fdatasync", fd);
}
