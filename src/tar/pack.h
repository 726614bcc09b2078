// Writes a file or a folder as a tar archive. It blocks.
//
// Names and link targets are bytes, in no encoding. Modes, times to the second, hard links and
// holes are kept. Sockets are left out, because tar has no way to describe them.
#pragma once

#include <string>

#include "tar/format.h"
#include "tar/location.h"

namespace space::tar {

// The last part of `path`, or kContents if that is no name, as in "folder/." and "~".
std::string ItemName(std::string_view path);

// `item` is what the archive calls `source`. Links inside a folder are stored, never followed.
// After an error the output is whole blocks with no end marker, so Unpack refuses it.
Result<> Pack(const Location& source, const std::string& item, int output);

}  // namespace space::tar
