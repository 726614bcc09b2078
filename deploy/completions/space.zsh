#compdef space
local -a candidates
candidates=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (($#candidates)); then
  candidates=("${(@)candidates/$'\t'/:}")
  _describe argument candidates
else
  _files
fi
