#include "layertap/models/hub/checksum.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"

namespace layertap::models {
namespace {

// Whether `hex` is the digest of `prefix` followed by the file. The file is not mapped, since on
// NFS its removal by another machine would then be a crash.
absl::StatusOr<bool> IsDigest(std::string_view hex, const EVP_MD* kind, std::string_view prefix,
                              const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const Descriptor file, OpenRegularFile(path));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool ok = context != nullptr && EVP_DigestInit_ex(context.get(), kind, nullptr) == 1 &&
            EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1;
  std::vector<char> piece(1 << 20);
  while (ok) {
    const ssize_t count = read(file.get(), piece.data(), piece.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return FileError("read", path);
    if (count > 0) ok = EVP_DigestUpdate(context.get(), piece.data(), count) == 1;
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (!ok || EVP_DigestFinal_ex(context.get(), digest.data(), &size) != 1) {
    return Internal("OpenSSL cannot compute the file's ", ChecksumKind(hex));
  }
  return absl::EqualsIgnoreCase(
      hex, absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), size}));
}

}  // namespace

std::string_view ChecksumKind(std::string_view etag) {
  if (!std::ranges::all_of(etag, absl::ascii_isxdigit)) return "";
  if (etag.size() == 2 * SHA256_DIGEST_LENGTH) return "SHA-256";
  return etag.size() == 2 * SHA_DIGEST_LENGTH ? "SHA-1" : "";
}

absl::StatusOr<bool> MatchesEtag(const std::string& path, std::string_view etag) {
  const std::string_view kind = ChecksumKind(etag);
  if (kind.empty()) return true;
  if (kind == "SHA-256") return IsDigest(etag, EVP_sha256(), "", path);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return FileError("examine", path);
  const std::string git_header = absl::StrCat("blob ", status.st_size) + '\0';
  LAYERTAP_ASSIGN_OR_RETURN(const bool as_in_git, IsDigest(etag, EVP_sha1(), git_header, path));
  if (as_in_git) return true;
  // A mirror may give the SHA-1 of the content alone.
  return IsDigest(etag, EVP_sha1(), "", path);
}

}  // namespace layertap::models
