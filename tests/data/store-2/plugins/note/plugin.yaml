command: [sh, main.sh]
