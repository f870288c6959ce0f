# Runs its arguments in a network of their own, from which nothing can leave. This machine is 203.0.113.1 there. The
# only other one is 203.0.113.7, which counts as public, and also 10.9.9.7. It answers HTTP on port 8000.
set -eu
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
unshare --net /usr/bin/python3 -c '
import socket
server = socket.create_server(("", 8000))
while True:
    with server.accept()[0] as client:
        client.recv(9999) and client.sendall(b"HTTP/1.0 200 OK\r\n\r\nremote")
' >/dev/null 2>&1 &
other=$!
trap 'kill $other' EXIT
until grep -qs :1F40 /proc/$other/net/tcp && [ "$(readlink /proc/$other/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do
  sleep 0.02
done
ip link add here type veth peer name there netns $other
printf 'addr add 203.0.113.1/24 dev here\naddr add 10.9.9.1/24 dev here\nlink set here up\n' | ip -batch -
printf 'addr add 203.0.113.7/24 dev there\naddr add 10.9.9.7/24 dev there\nlink set there up\n' |
  nsenter --target $other --net ip -batch -
"$@"
