# shellcheck shell=sh
# Processes that race for a file and a pipe. What it prints depends on every preemption.
echo 0 > /tmp/count
for worker in a b c; do
    (
        for _ in 1 2 3 4; do
            read -r count < /tmp/count
            spins=$(od -An -N1 -tu1 /dev/urandom)
            while [ $((spins -= 1)) -gt 0 ]; do :; done
            echo $((count + 1)) > /tmp/count
            echo "$worker $count $(date +%s)"
        done
    ) &
done | gzip | gunzip
echo "total $(cat /tmp/count)"
