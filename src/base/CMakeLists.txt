space_library(base LINK OpenSSL::Crypto spdlog::spdlog Boost::json)
