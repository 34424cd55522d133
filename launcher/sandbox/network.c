#include "launcher/sandbox/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/sandbox/kernel.h"

static struct sockaddr_in ipv4(uint32_t address, int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
}

/* An ordinary user keeps their ids there, and the new privileges end with the next exec. */
static bool enter_user_namespace(void)
{
    char user[64], group[64];
    snprintf(user, sizeof user, "%u %u 1", geteuid(), geteuid());
    snprintf(group, sizeof group, "%u %u 1", getegid(), getegid());
    return !unshare(CLONE_NEWUSER) && pt_write_setting("/proc/self/uid_map", user) &&
           pt_write_setting("/proc/self/setgroups", "deny") &&
           pt_write_setting("/proc/self/gid_map", group);
}

/*
 * Slurm resolves names with AI_ADDRCONFIG, under which glibc finds nothing on a machine whose only
 * address is 127.0.0.1. A second one on loopback would confuse Open MPI, so it goes on a bridge
 * that stays down.
 */
static bool add_interfaces(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    struct ifreq spare = {.ifr_name = "spare"};
    struct sockaddr_in second = ipv4(INADDR_LOOPBACK + 1, 0);
    memcpy(&spare.ifr_addr, &second, sizeof second);

    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0)
        return false;
    bool added = !ioctl(fd, SIOCSIFFLAGS, &loopback) && !ioctl(fd, SIOCBRADDBR, spare.ifr_name) &&
                 !ioctl(fd, SIOCSIFADDR, &spare);
    close(fd);
    return added;
}

bool pt_network_unshare(void)
{
    return (geteuid() == 0 || enter_user_namespace()) && !unshare(CLONE_NEWNET | CLONE_NEWUTS);
}

static bool enter_namespaces(void)
{
    static const char name[] = "localhost";
    return pt_network_unshare() && !sethostname(name, sizeof name - 1) && add_interfaces();
}

bool pt_network_isolate(void)
{
    /* Some systems allow the first steps and refuse a later one, and there is no way back. */
    int status;
    pid_t trial = fork();
    if (trial == 0)
        _exit(!enter_namespaces());
    return trial > 0 && waitpid(trial, &status, 0) == trial && status == 0 && enter_namespaces();
}

bool pt_host_name_is_loopback(void)
{
    char name[HOST_NAME_MAX + 1];
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    if (gethostname(name, sizeof name) || getaddrinfo(name, NULL, &hints, &found))
        return false;
    /* Debian's 127.0.1.1 will not do: nodes call srun back where its request came from. */
    bool loopback =
        ((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
    freeaddrinfo(found);
    return loopback;
}

int pt_network_reserve_port(int *port, struct pt_error *error)
{
    /* Bound but not listening, so a daemon that also says SO_REUSEADDR may bind it too. */
    struct sockaddr_in address = ipv4(INADDR_LOOPBACK, 0);
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) ||
        getsockname(fd, (struct sockaddr *)&address, &length))
        return pt_fail(error, "cannot get a port on 127.0.0.1: %s; check that loopback is up",
                       strerror(errno));
    *port = ntohs(address.sin_port);
    return 0;
}

bool pt_network_is_listening(int port)
{
    struct sockaddr_in address = ipv4(INADDR_LOOPBACK, port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0)
        return false;
    bool listening = !connect(fd, (struct sockaddr *)&address, sizeof address);
    close(fd);
    return listening;
}
