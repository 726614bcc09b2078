#include "cli/serve_worker.h"

#include "policy/address.h"

namespace space::cli {
namespace {

Result<std::string> AdvertisedAddress(const std::string& advertise, HostPort listening) {
  HostPort address = std::move(listening);
  if (policy::Address::Parse(advertise)) {
    address.host = advertise;
  } else if (!advertise.empty()) {
    TRY_ASSIGN(address, HostPort::Parse(advertise));
  }
  if (policy::Address::Parse(address.host) && address.host != "0.0.0.0" && address.host != "::")
    return address.ToString();
  return MakeError(ErrorKind::kInvalid,
                   "a worker needs the IP address at which others reach it: "
                   "give --advertise or cluster.advertise");
}

}  // namespace

Result<std::unique_ptr<Fleet>> PrepareWorker(const Config& config, const Fd& listener) {
  auto fleet = std::make_unique<Fleet>();
  TRY_ASSIGN(fleet->secrets, cluster::SharedSecrets::Read(config.cluster.secrets_dir));
  TRY_ASSIGN(HostPort listening, LocalAddress(listener.get()));
  TRY_ASSIGN(fleet->address, AdvertisedAddress(config.cluster.advertise, std::move(listening)));
  cluster::ProbeWhenSilent(listener.get());
  return fleet;
}

}  // namespace space::cli
