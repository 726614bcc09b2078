space_library(base LINK OpenSSL::Crypto spdlog::spdlog Boost::json)
# So that space-net, which starts for each sandbox, loads no library for code that it never calls.
target_compile_options(space_base PRIVATE -ffunction-sections -fdata-sections)
