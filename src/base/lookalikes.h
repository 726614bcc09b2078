// Characters that web pages and word processors put into pasted text, and that a reader cannot see
// or takes for others.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace space {

// Names the first one in UTF-8 text, as in "a no-break space (U+00A0)".
std::optional<std::string> FindLookalike(std::string_view text);

}  // namespace space
