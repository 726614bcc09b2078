#include "worker/identity.h"

#include "policy/address.h"

namespace space::worker {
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

Result<std::unique_ptr<Identity>> PrepareWorker(const config::Config& config, const Fd& listener) {
  auto identity = std::make_unique<Identity>();
  TRY_ASSIGN(identity->secrets, cluster::SharedSecrets::Read(config.cluster.secrets_dir));
  TRY_ASSIGN(HostPort listening, LocalAddress(listener.get()));
  TRY_ASSIGN(identity->address, AdvertisedAddress(config.cluster.advertise, std::move(listening)));
  cluster::ProbeWhenSilent(listener.get());
  return identity;
}

}  // namespace space::worker
