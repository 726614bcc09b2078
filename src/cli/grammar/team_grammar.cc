// The part of the grammar for organisations, API keys and the audit log.
#include "cli/grammar/grammar.h"

namespace space::cli {

void Grammar::AddTeamCommands() {
  TeamArguments& team = typed_.team;
  const auto name = [&team](CLI::App* sub) {
    sub->add_option("NAME", team.name)->type_name("")->required();
  };
  const auto in_org = [&team](CLI::App* sub) {
    sub->add_option("--org", team.org, "For an operator: another organisation")->type_name("NAME");
  };
  const auto quotas = [&team](CLI::App* sub) {
    Repeated(sub, "--quota", team.quotas, "NAME=N", "A limit, or NAME=unlimited");
    sub->footer("Quotas: sandboxes, running, vcpu, memory_mib, volume_mib, requests_per_minute.");
  };

  Json(Add("whoami", "Teams", "Show your key, organisation and quotas", WhoAmI));

  CLI::App* org = Add("org", "Teams", "Manage organisations and their quotas", nullptr);
  CLI::App* create = AddUnder(org, "create", "Make an organisation", CreateOrg);
  name(create);
  quotas(create);
  Json(create);
  Json(AddUnder(org, "ls", "List organisations", ListOrgs));
  CLI::App* inspect = AddUnder(org, "inspect", "Show its quotas, and what it uses", InspectOrg);
  name(inspect);
  Json(inspect);
  CLI::App* update = AddUnder(org, "update", "Change its quotas, or disable it", UpdateOrg);
  name(update);
  quotas(update);
  CLI::Option* disable =
      update->add_flag("--disable", team.disable, "Refuse all its API keys and their tokens");
  update->add_flag("--enable", team.enable, "Take them again")->excludes(disable);
  Json(update);
  CLI::App* sandboxes = AddUnder(
      org, "sandboxes", "List a disabled one's sandboxes, for `space rm`", ListOrgSandboxes);
  name(sandboxes);
  Json(sandboxes);
  name(AddUnder(org, "rm", "Delete a disabled one, and all that it has", RemoveOrg));

  CLI::App* key = Add("api-key", "Teams", "Manage API keys", nullptr);
  CLI::App* make = AddUnder(key, "create", "Make a key, and print it this once", CreateApiKey);
  name(make);
  make->add_option("--role", team.role, "viewer, member, admin or operator [member]")
      ->type_name("ROLE");
  make->add_option("--expires-in", team.expires_in, "Such as 30d [when your own key does]")
      ->type_name("TIME");
  in_org(make);
  Json(make);
  CLI::App* list = AddUnder(key, "ls", "List keys", ListApiKeys);
  in_org(list);
  Json(list);
  CLI::App* remove = AddUnder(key, "rm", "Revoke a key", RemoveApiKey);
  name(remove);
  in_org(remove);

  CLI::App* audit = Add("audit", "Teams", "Show who did what, the latest last", ShowAuditLog);
  audit->add_option("--key", team.name, "Only what this API key did")->type_name("NAME");
  audit->add_option("--subject", team.subject, "Only about this id or name")->type_name("ID");
  audit->add_option("--since", team.since, "Only this far back, such as 2h")->type_name("TIME");
  audit->add_option("-n,--limit", team.limit, "The latest N [100]")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  in_org(audit);
  Json(audit);

  Json(Add("routes", "Teams", "List the API's routes, and the role that each needs", ShowRoutes));
}

}  // namespace space::cli
