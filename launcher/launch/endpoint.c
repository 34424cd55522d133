#include "launcher/launch/endpoint.h"

#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

/* Below the ports that Linux gives to outgoing connections, so that none of those can take ours. */
static const struct pt_ports default_ports = {20000, 29972};

static bool format_address(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    if (address->sa_family == AF_INET)
        return !getnameinfo(address, sizeof(struct sockaddr_in), text, INET6_ADDRSTRLEN, NULL, 0,
                            NI_NUMERICHOST);
    return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr) &&
           !getnameinfo(address, sizeof(struct sockaddr_in6), text, INET6_ADDRSTRLEN, NULL, 0,
                        NI_NUMERICHOST);
}

static bool is_among(const char *address, const struct addrinfo *list)
{
    char text[INET6_ADDRSTRLEN];
    for (; list; list = list->ai_next)
        if (format_address(list->ai_addr, text) && !strcmp(text, address))
            return true;
    return false;
}

/* Of equals, the first. Returns whether there is any. */
static bool pick_address(const struct ifaddrs *all, const char *interface,
                         const struct addrinfo *named, char address[INET6_ADDRSTRLEN])
{
    int best = 0;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        char text[INET6_ADDRSTRLEN];
        bool eligible =
            interface ? !strcmp(entry->ifa_name, interface) : !(entry->ifa_flags & IFF_LOOPBACK);
        if (!eligible || !(entry->ifa_flags & IFF_RUNNING) ||
            !format_address(entry->ifa_addr, text))
            continue;
        int merit = 1 + (entry->ifa_addr->sa_family == AF_INET) + 2 * is_among(text, named);
        if (merit > best) {
            best = merit;
            memcpy(address, text, sizeof text);
        }
    }
    return best > 0;
}

static int refuse_interface(const struct ifaddrs *all, const char *interface,
                            struct pt_error *error)
{
    if (!interface)
        return pt_fail(error, "this node has no address but loopback for the others to reach; "
                              "bring its network up, or set interface=lo if all are one machine");
    char names[256] = "";
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET &&
            entry->ifa_flags & IFF_RUNNING)
            pt_append(names, sizeof names, " %s", entry->ifa_name);
    return pt_refuse(error, "the interface %s is missing, down or has no address; use one of:%s",
                     interface, names);
}

static int choose_address(const char *interface, char address[INET6_ADDRSTRLEN],
                          struct pt_error *error)
{
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return pt_fail(error, "cannot list the network interfaces: %s", strerror(errno));

    char host[HOST_NAME_MAX + 1];
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *named = NULL;
    if (interface || gethostname(host, sizeof host) || getaddrinfo(host, NULL, &hints, &named))
        named = NULL;
    int result =
        pick_address(all, interface, named, address) ? 0 : refuse_interface(all, interface, error);
    if (named)
        freeaddrinfo(named);
    freeifaddrs(all);
    return result;
}

/* On every address of its family, which is where PyTorch listens. */
static bool is_free(int family, int port)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool bound = family == AF_INET ? !bind(fd, (struct sockaddr *)&v4, sizeof v4)
                                   : !bind(fd, (struct sockaddr *)&v6, sizeof v6);
    close(fd);
    return bound;
}

int pt_endpoint_address(const char *interface, bool one_node, char address[INET6_ADDRSTRLEN],
                        struct pt_error *error)
{
    if (!one_node || interface)
        return choose_address(interface, address, error);
    snprintf(address, INET6_ADDRSTRLEN, "127.0.0.1");
    return 0;
}

int pt_endpoint_choose(const char *interface, bool one_node, struct pt_ports ports,
                       struct pt_endpoint *endpoint, struct pt_error *error)
{
    if (pt_endpoint_address(interface, one_node, endpoint->address, error))
        return -1;
    if (!ports.first)
        ports = default_ports;

    /* The port cannot be held until the program binds it; the order of tries keeps steps apart. */
    int family = strchr(endpoint->address, ':') ? AF_INET6 : AF_INET;
    for (int attempt = 0; attempt < pt_ports_count(ports); attempt++) {
        int port = pt_ports_candidate(ports, attempt);
        if (is_free(family, port)) {
            snprintf(endpoint->port, sizeof endpoint->port, "%d", port);
            return 0;
        }
    }
    return pt_fail(error,
                   "no port from %d to %d is free; try again later, or widen ports=", ports.first,
                   ports.last);
}
