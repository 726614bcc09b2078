// The part of the grammar that is about the network, secrets, ports and MCP.
#include "cli/grammar/grammar.h"

namespace space::cli {

void Grammar::PolicyOptions(CLI::App* sub) {
  NetworkArguments& network = typed_.network;
  Repeated(sub, "--allow", network.allow, "HOST[:PORT]",
           "Let it reach a name, *.name, address or range");
  Repeated(sub, "--deny", network.deny, "HOST[:PORT]", "Block one, whatever else allows it");
  Repeated(sub, "--net", network.networks, "NETWORK",
           "none (the default), public, or a profile from the server's settings");
  sub->add_option("--policy", network.policy, "A network policy, as `space net suggest` prints")
      ->type_name("FILE.json");
}

void Grammar::AddNetCommands() {
  CLI::App* net = Add("net", "Network", "See and change what a sandbox may reach", nullptr);
  const std::string newest =
      "With no SANDBOX it takes the newest. One that was removed works too, by its id.";

  CLI::App* log =
      AddUnder(net, "log", "Print what a sandbox tried to reach, oldest first", NetworkLog);
  Target(log);
  log->add_flag("-f,--follow", typed_.follow, "Follow it until the sandbox has gone");
  log->add_flag("--json", typed_.json, "Print each entry as a line of JSON");
  log->footer(newest);

  CLI::App* suggest = AddUnder(
      net, "suggest", "Print the tightest policy that allows what it tried", SuggestPolicy);
  Target(suggest);
  suggest->add_flag("--allowed-only", typed_.network.allowed_only, "Leave out what was blocked");
  Json(suggest);
  suggest->footer(newest + "\nRead the policy before you use it: the sandbox chose what is in it.");

  CLI::App* policy =
      AddUnder(net, "policy", "Print a sandbox's policy, or replace it", NetworkPolicy);
  Target(policy)->required();
  PolicyOptions(policy);
  Json(policy);
  policy->footer("The options make a whole new policy. They do not add to the old one.");
}

void Grammar::AddSecretCommands() {
  SecretArguments& secret = typed_.secret;
  CLI::App* parent =
      Add("secret", "Network", "Keep credentials that sandboxes use but never see", nullptr);

  CLI::App* set =
      AddUnder(parent, "set", "Store or rotate a secret, whose value comes on stdin", SetSecret);
  set->add_option("NAME", secret.name, "What --secret calls it")->type_name("")->required();
  // Otherwise CLI11 would print them in its complaint, and one may be the value.
  set->allow_extras()->final_callback([set, &secret] { secret.strays = set->remaining(); });
  Repeated(set, "--host", secret.hosts, "HOST[:PORT]", "Where it may go [as before]");
  Repeated(set, "--header", secret.headers, "NAME",
           "In which header [as before, or Authorization and X-API-Key]");
  set->add_option("--source", secret.source, "Fetch it from a source in the server's settings")
      ->type_name("NAME:PATH[#FIELD]")
      ->excludes(
          set->add_flag("--keep-value", secret.keep_value, "Only narrow its hosts and headers"));
  Json(set);
  set->footer("Example:\n  space secret set GH_TOKEN --host api.github.com < token.txt");

  Json(AddUnder(parent, "ls", "List secrets, without their values", ListSecrets));

  AddUnder(parent, "rm", "Remove secrets, from running sandboxes too", RemoveSecrets)
      ->add_option("NAME", secret.names, "Their names")
      ->type_name("")
      ->required();
}

void Grammar::AddPortCommands() {
  CLI::App* preview =
      Add("preview", "Network", "Print a URL for a web server in a sandbox", Preview);
  Target(preview)->required();
  preview->add_option("PORT", typed_.port, "The port that it listens on")
      ->type_name("")
      ->required();
  preview->add_flag("--public", typed_.make_public, "Need no token: anyone with the URL gets in")
      ->excludes(
          preview->add_flag("--close", typed_.close, "Void the URL, and cut its connections"));
  Json(preview);

  CLI::App* forward =
      Add("port-forward", "Network", "Forward a local TCP port into a sandbox", PortForward);
  Target(forward)->required();
  forward->add_option("PORTS", typed_.port, "[LOCAL:]GUEST; a LOCAL of 0 takes a free port")
      ->type_name("")
      ->required();
  forward->footer(
      "It prints where it listens, and runs until it is interrupted:\n  space port-forward mybox "
      "15432:5432");
}

void Grammar::AddMcpCommand() {
  CLI::App* mcp =
      Add("mcp", "Running", "Give an agent sandboxes as tools, by MCP on stdio", ServeMcp);
  mcp->add_option("--template", typed_.mcp.template_name,
                  "What its sandboxes start from [code-interpreter-v1 if it is built, or base]")
      ->type_name("NAME");
  ShapeOptions(mcp);
  Env(mcp);
  Repeated(mcp, "-l,--label", typed_.labels, "NAME=VALUE", "Label them");
  mcp->add_option("--idle-timeout", typed_.lifecycle.idle_timeout,
                  "Suspend each after this long unused [15m]")
      ->type_name("TIME");
  PolicyOptions(mcp);
  Repeated(mcp, "--secret", typed_.network.secrets, "[ENV=]NAME[@HOSTS]",
           "Let them use a secret, which they never see");
  mcp->add_flag("--print-header", typed_.mcp.print_header,
                "Print these options as a header for clients of /mcp, and exit");
  mcp->footer(
      "No tool call can change these options. In an MCP client's settings:\n"
      R"(  {"mcpServers": {"space": {"command": "space", "args": ["mcp", "--net", "none"]}}})");
}

}  // namespace space::cli
