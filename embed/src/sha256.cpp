#include "sha256.h"

// These calls bring in none of OpenSSL's providers, and read no configuration file.
#define OPENSSL_API_COMPAT 10100
#include <openssl/sha.h>

namespace seqport {

std::string sha256(std::string_view bytes) {
  SHA256_CTX context;
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(digest, &context);
  std::string text;
  for (const int byte : digest)
    text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return text;
}

}  // namespace seqport
