// Entries of the network log, put into words. A guest chose their hosts, methods and paths.
#pragma once

#include <string>

#include "base/json.h"

namespace space::cli {

// One line, with no control character.
std::string DescribeEntry(const json::object& entry);

// One line that says which hosts were blocked and how to allow them. Empty if none was.
std::string DescribeDenials(const json::array& entries);
// One line on the first placeholder that went out unswapped. Empty if none did.
std::string DescribeUnswapped(const json::array& entries);

// The same for the hosts for which a client did not trust the gateway.
std::string DescribeRefusedCertificates(const json::array& entries);

}  // namespace space::cli
