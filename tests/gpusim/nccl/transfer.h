/*
 * One call of a collective, a send or a receive, as messages between ranks.
 *
 * The input is read at the start, and the output is poison from then until the end. A message is
 * delivered only while both its sender and its receiver run their calls.
 */
#ifndef PENTAD_TESTS_GPUSIM_NCCL_TRANSFER_H
#define PENTAD_TESTS_GPUSIM_NCCL_TRANSFER_H

#include "tests/gpusim/nccl/communicator.h"

namespace gpusim
{

struct Call {
    ncclComm *comm;
    Signature signature;
    const void *input;
    void *output;
    int peer;              /* of a send or a receive */
    bool connects = false; /* a handshake ahead of such a call, which carries no data */

    bool is_collective() const;
    /* Of one message: `count` elements. */
    size_t part_bytes() const;
    size_t input_bytes() const;
    size_t output_bytes() const;
};

const char *name_of(Kind kind);
/* NULL if the type is not simulated. */
const char *name_of(ncclDataType_t type);

class Transfer
{
  public:
    Transfer(const Call &planned, Port &port);

    void start();
    /* True once all messages are delivered. Throws a Refusal if a peer's call does not match. */
    bool advance();
    /* Writes the output. */
    void finish();

    bool aborted() const;
    void explain(Blockage &blockage) const;
    std::string json() const;

  private:
    struct Message {
        int peer;
        uint64_t number; /* in the channel, from 1 */
        bool delivered = false;
    };

    bool send(const Message &message);
    bool receive(const Message &message);
    std::string describe() const;
    [[noreturn]] void fail(ncclResult_t status, const std::string &cause) const;

    Call call;
    Port *own;
    uint64_t number; /* among the communicator's calls, from 1 */
    std::vector<Message> outgoing, incoming;
    uint64_t staged = 0;     /* where the input is in our port */
    std::vector<char> parts; /* what has arrived, in the order of the ranks */
};

} // namespace gpusim

#endif
