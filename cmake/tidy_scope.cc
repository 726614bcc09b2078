// A plugin for clang-tidy, which scripts/lint builds. It keeps the checks to this project's code.
//
// clang-tidy would match every declaration of every system header, and then discard what it found
// there. That is most of its time.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

class Narrower : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    // This leaves the precompiled header unread. It holds only system headers.
    for (clang::Decl* each : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = each->getLocation();
      if (place.isValid() && !context.getSourceManager().isInSystemHeader(place))
        ours.push_back(each);
    }
    context.setTraversalScope(ours);
  }
};

class Plugin : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<Narrower>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<Plugin> kRegistered("tidy-scope", "");

}  // namespace
