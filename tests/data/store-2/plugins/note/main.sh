printf %s "${WORD:?}" > word
echo "{\"letters\": ${#WORD}}" > summary.json
