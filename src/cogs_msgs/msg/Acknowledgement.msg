# The server's answer to one Chunk.

string<=64 sender
uint32 message
uint32 index
bool stored  # The whole message is in the server's store, and the robot may forget it
