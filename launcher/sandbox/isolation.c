#include "launcher/sandbox/isolation.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/file.h"
#include "common/subprocess.h"

/* For a file in /proc or /sys, which takes its value in one write. Sets errno on failure. */
static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) > 0;
    close(fd);
    return written;
}

/* From now on, what the caller mounts is seen only by it and its heirs, and ends with them. */
static bool unshare_mounts(void)
{
    /* As a slave, so that the machine's automounts still arrive. */
    return !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL);
}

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
    return !unshare(CLONE_NEWUSER) && write_setting("/proc/self/uid_map", user) &&
           write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/gid_map", group);
}

/* Brings loopback up, and gives `name` an address. One that is `spare` is made, and stays down. */
static bool set_up_interface(const char *name, uint32_t host, bool spare)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    struct ifreq up = {.ifr_flags = IFF_UP | IFF_MULTICAST};
    snprintf(up.ifr_name, sizeof up.ifr_name, "%s", name);
    struct ifreq address = up;
    struct sockaddr_in own = ipv4(host, 0);
    memcpy(&address.ifr_addr, &own, sizeof own);

    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0)
        return false;
    /* The address's class gives the netmask. */
    bool done = !ioctl(fd, SIOCSIFFLAGS, &loopback) &&
                (!spare || !ioctl(fd, SIOCBRADDBR, up.ifr_name)) &&
                !ioctl(fd, SIOCSIFADDR, &address) && (spare || !ioctl(fd, SIOCSIFFLAGS, &up));
    close(fd);
    return done;
}

/* Empty network and UTS namespaces. Sets errno on failure. */
static bool unshare_network(void)
{
    return (geteuid() == 0 || enter_user_namespace()) && !unshare(CLONE_NEWNET | CLONE_NEWUTS);
}

/*
 * Slurm resolves names with AI_ADDRCONFIG, under which glibc finds nothing on a machine whose only
 * address is 127.0.0.1. A second one on loopback would confuse Open MPI, so it goes on a bridge
 * that stays down.
 */
static bool enter_namespaces(void)
{
    static const char name[] = "localhost";
    return unshare_network() && !sethostname(name, sizeof name - 1) &&
           set_up_interface("spare", INADDR_LOOPBACK + 1, true);
}

static int try_namespaces(const void *unused)
{
    (void)unused;
    return !enter_namespaces();
}

bool pt_network_isolate(void)
{
    /* Some systems allow the first steps and refuse a later one, and there is no way back. */
    struct pt_subprocess_result tried;
    struct pt_error unused;
    pt_subprocess_call(&(struct pt_subprocess){.function = try_namespaces}, &tried, &unused);
    free(tried.output);
    return tried.exit_status == 0 && enter_namespaces();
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

/* --node-addresses: a bridge, and a veth pair to each node's namespace. */

#define LOGIN_NAME "sandbox-login"

/* 198.18.0.0/24 is set aside for tests (RFC 2544), so no name server or proxy is in it. */
static uint32_t address_of(int node)
{
    return UINT32_C(0xc6120000) + (node == PT_SUBNET_LOGIN ? 254 : (uint32_t)node + 1);
}

const char *pt_subnet_address(int node, char text[INET_ADDRSTRLEN])
{
    struct in_addr address = {htonl(address_of(node))};
    return inet_ntop(AF_INET, &address, text, INET_ADDRSTRLEN);
}

/* A netlink request for a new interface. The largest, a veth pair's, has 88 bytes of attributes. */
struct link_request {
    struct nlmsghdr header;
    struct ifinfomsg link;
    char attributes[128];
};

static struct link_request new_request(void)
{
    return (struct link_request){
        .header = {.nlmsg_len = NLMSG_LENGTH(sizeof(struct ifinfomsg)),
                   .nlmsg_type = RTM_NEWLINK,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK},
        .link = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP},
    };
}

/* Returns where the attribute starts, for enclose(). */
static uint32_t add(struct link_request *request, uint16_t type, const void *value, size_t size)
{
    uint32_t start = request->header.nlmsg_len;
    struct rtattr head = {.rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = type};
    memcpy((char *)request + start, &head, sizeof head);
    memcpy((char *)request + start + sizeof head, value, size);
    request->header.nlmsg_len += RTA_SPACE(size);
    return start;
}

/* Makes all that was added after an attribute a part of it. */
static void enclose(struct link_request *request, uint32_t start)
{
    uint16_t length = (uint16_t)(request->header.nlmsg_len - start);
    memcpy((char *)request + start, &length, sizeof length);
}

/* Closes the socket, whose namespace gets the interface. */
static bool submit(int fd, const struct link_request *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply = {0};
    bool answered = send(fd, request, request->header.nlmsg_len, 0) > 0 &&
                    recv(fd, &reply, sizeof reply, 0) > 0;
    close(fd);
    if (answered)
        errno = -reply.outcome.error;
    return answered && !reply.outcome.error;
}

static bool add_bridge(void)
{
    /* Left alone, a bridge changes its MAC address as ports come, under its neighbours' feet. */
    static const unsigned char mac[] = {2, 0, 0, 0, 0, 1};
    struct link_request request = new_request();
    add(&request, IFLA_IFNAME, PT_SUBNET_INTERFACE, sizeof PT_SUBNET_INTERFACE);
    add(&request, IFLA_ADDRESS, mac, sizeof mac);
    uint32_t info = add(&request, IFLA_LINKINFO, "", 0);
    add(&request, IFLA_INFO_KIND, "bridge", sizeof "bridge");
    enclose(&request, info);
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    return fd >= 0 && submit(fd, &request);
}

/* Moves the caller to a new namespace, which a veth pair joins to the bridge in the old one. */
static bool leave_by_veth(void)
{
    uint32_t bridge = if_nametoindex(PT_SUBNET_INTERFACE), self = (uint32_t)getpid();
    struct link_request request = new_request();
    add(&request, IFLA_MASTER, &bridge, sizeof bridge);
    uint32_t info = add(&request, IFLA_LINKINFO, "", 0);
    add(&request, IFLA_INFO_KIND, "veth", sizeof "veth");
    uint32_t data = add(&request, IFLA_INFO_DATA, "", 0);
    uint32_t peer = add(&request, VETH_INFO_PEER, &(struct ifinfomsg){0}, sizeof request.link);
    add(&request, IFLA_IFNAME, PT_SUBNET_INTERFACE, sizeof PT_SUBNET_INTERFACE);
    add(&request, IFLA_NET_NS_PID, &self, sizeof self);
    enclose(&request, peer);
    enclose(&request, data);
    enclose(&request, info);
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    return fd >= 0 && !unshare(CLONE_NEWNET | CLONE_NEWUTS) && submit(fd, &request);
}

static bool configure_host(const char *name, int node)
{
    return set_up_interface(PT_SUBNET_INTERFACE, address_of(node), false) &&
           !sethostname(name, strlen(name));
}

static int write_hosts(const struct pt_cluster *cluster, const char *path, struct pt_error *error)
{
    char address[INET_ADDRSTRLEN];
    FILE *out = fopen(path, "w");
    if (!out)
        return pt_cluster_cannot_make(path, error);
    fprintf(out, "127.0.0.1 localhost\n%s " LOGIN_NAME "\n",
            pt_subnet_address(PT_SUBNET_LOGIN, address));
    for (int i = 0; i < cluster->count; i++)
        fprintf(out, "%s %s\n", pt_subnet_address(i, address), cluster->nodes[i].name);
    return fclose(out) ? pt_cluster_cannot_make(path, error) : 0;
}

static int not_permitted(struct pt_error *error)
{
    return pt_refuse(error,
                     "--node-addresses needs namespaces, a bridge and veth pairs, which the kernel "
                     "refuses: %s; leave the option out",
                     strerror(errno));
}

int pt_subnet_make(const struct pt_cluster *cluster, struct pt_error *error)
{
    char hosts[PATH_MAX];
    if (write_hosts(cluster, pt_cluster_path(cluster, hosts, "hosts"), error))
        return -1;
    bool made = unshare_network() && add_bridge() && configure_host(LOGIN_NAME, PT_SUBNET_LOGIN) &&
                unshare_mounts() && !mount(hosts, "/etc/hosts", NULL, MS_BIND, NULL);
    return made ? 0 : not_permitted(error);
}

int pt_subnet_enter(const struct pt_cluster *cluster, int node, struct pt_error *error)
{
    bool entered = leave_by_veth() && configure_host(cluster->nodes[node].name, node);
    return entered ? 0 : not_permitted(error);
}

enum { CPUSET, DEVICES, FREEZER };
static const char *const controllers[PT_CGROUP_CONTROLLERS] = {"cpuset", "devices", "freezer"};

/* Linux keeps this number for local use, so no driver answers to it. */
enum { GPU_MAJOR = 60 };

/* `path` becomes the caller's cgroup, from a line such as "5:devices:/user.slice". */
static bool find_own(const char *controller, char path[PATH_MAX])
{
    char line[PATH_MAX / 2], name[32];
    int start = 0;
    bool found = false;
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file)
        return false;
    while (!found && fgets(line, sizeof line, file))
        found = sscanf(line, "%*[0-9]:%31[^:]:%n", name, &start) == 1 && !strcmp(name, controller);
    fclose(file);
    if (found)
        snprintf(path, PATH_MAX, "/sys/fs/cgroup/%s%.*s", controller,
                 (int)strcspn(line + start, "\n"), line + start);
    return found;
}

/* A new cpuset has no CPUs and no memory, and takes no process until it has both. */
static int inherit(const char *cpuset, const char *setting, struct pt_error *error)
{
    char path[PATH_MAX], value[4096];
    if (pt_path_format(path, error, "%s/../%s", cpuset, setting))
        return -1;
    bool known = pt_file_peek(path, value, sizeof value);
    if (pt_path_format(path, error, "%s/%s", cpuset, setting))
        return -1;
    if (!known || !write_setting(path, value))
        return pt_fail(error, "cannot set %s: %s; leave --cgroups out", path, strerror(errno));
    return 0;
}

static int make_group(const char *path, struct pt_error *error)
{
    if (mkdir(path, 0755))
        return pt_refuse(error,
                         "cannot make the cgroup %s: %s; run as root, or leave --cgroups out", path,
                         strerror(errno));
    return 0;
}

static int fill_cpuset(const char *path, struct pt_error *error)
{
    return inherit(path, "cpuset.cpus", error) ? -1 : inherit(path, "cpuset.mems", error);
}

int pt_cgroups_make(struct pt_cgroups *cgroups, const struct pt_cluster *cluster,
                    struct pt_error *error)
{
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++) {
        char parent[PATH_MAX], path[PATH_MAX];
        if (!find_own(controllers[i], parent))
            return pt_refuse(error,
                             "--cgroups needs the %s controller of cgroup v1, which this machine "
                             "does not mount; leave the option out",
                             controllers[i]);
        if (pt_path_format(path, error, "%s%s", parent, strrchr(cluster->directory, '/')) ||
            make_group(path, error))
            return -1;
        memcpy(cgroups->paths[i], path, sizeof path);
    }
    return fill_cpuset(cgroups->paths[CPUSET], error);
}

static int join(const struct pt_cgroups *cgroups, int controller, int node, struct pt_error *error)
{
    char group[PATH_MAX], members[PATH_MAX];
    if (pt_path_format(group, error, "%s/node%d", cgroups->paths[controller], node) ||
        pt_path_format(members, error, "%s/cgroup.procs", group) || make_group(group, error) ||
        (controller == CPUSET && fill_cpuset(group, error)))
        return -1;
    if (!write_setting(members, "0"))
        return pt_fail(error, "cannot join the cgroup %s: %s", group, strerror(errno));
    return 0;
}

/* Mounts a file system that only this node sees. */
static bool mount_at(const char *path, const char *type, const char *options)
{
    return (!mkdir(path, 0755) || errno == EEXIST) && !mount(type, path, type, 0, options);
}

static bool mount_controllers(const struct pt_cluster *cluster)
{
    char path[PATH_MAX];
    bool mounted = mount_at(pt_cluster_path(cluster, path, "cgroup"), "tmpfs", NULL);
    for (int i = 0; mounted && i < PT_CGROUP_CONTROLLERS; i++)
        mounted = mount_at(pt_cluster_path(cluster, path, "cgroup/%s", controllers[i]), "cgroup",
                           controllers[i]);
    return mounted;
}

/* On a file system of their own, since the directory's may be mounted nodev. */
static bool make_gpus(const struct pt_cluster *cluster, int count)
{
    char path[PATH_MAX];
    bool made = mount_at(pt_cluster_path(cluster, path, "dev"), "tmpfs", NULL);
    for (int gpu = 0; made && gpu < count; gpu++)
        made = !mknod(pt_cluster_path(cluster, path, "dev/gpu%d", gpu), S_IFCHR | 0666,
                      makedev(GPU_MAJOR, gpu));
    return made;
}

int pt_cgroups_enter(const struct pt_cgroups *cgroups, const struct pt_cluster *cluster, int node,
                     struct pt_error *error)
{
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++)
        if (join(cgroups, i, node, error))
            return -1;
    if (unshare(CLONE_NEWCGROUP) || !unshare_mounts() || !mount_controllers(cluster) ||
        !make_gpus(cluster, cluster->nodes[node].gpus))
        return pt_fail(error, "cannot mount a node's cgroups and devices: %s; leave --cgroups out",
                       strerror(errno));
    return 0;
}

static int thaw_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    if (!strcmp(path + place->base, "freezer.state"))
        write_setting(path, "THAWED");
    return 0;
}

void pt_cgroups_thaw(const struct pt_cgroups *cgroups)
{
    if (cgroups->paths[FREEZER][0])
        nftw(cgroups->paths[FREEZER], thaw_entry, 16, FTW_PHYS);
}

void pt_cgroups_remove(const struct pt_cgroups *cgroups)
{
    /* A cgroup's files cannot be removed, and go with it. */
    for (int i = 0; i < PT_CGROUP_CONTROLLERS; i++)
        if (cgroups->paths[i][0])
            pt_remove_tree(cgroups->paths[i]);
}
