function __space_candidates
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l last (commandline --current-token --cut-at-cursor)
    set -l candidates ($words[1] __complete $words[2..] "$last" 2>/dev/null)
    if set -q candidates[1]
        string join \n -- $candidates
    else
        __fish_complete_path "$last"
    end
end
complete --command space --no-files --arguments '(__space_candidates)'
