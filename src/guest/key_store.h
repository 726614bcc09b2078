// Java's stores of trusted certificates.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace space::guest {

// `store` with one more trusted certificate, which is given in DER. It takes the two forms that
// JDKs ship: JKS with the stock password, and PKCS #12 with none. It gives nothing for any other
// store, or for one that has the certificate already.
std::optional<std::string> AddToKeyStore(std::string_view store, std::string_view certificate);

}  // namespace space::guest
