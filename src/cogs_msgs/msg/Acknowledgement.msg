# The server's answer to one Chunk.

string<=64 sender
uint32 serial
uint32 message
bool stored       # The whole message is on the server's disk
string refusal    # If not empty, why the message will not be stored
string<=32 lacks  # The chunk's last_stored, if this server's store does not hold it
