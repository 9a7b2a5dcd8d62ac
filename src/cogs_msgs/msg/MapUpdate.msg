# What changed in the map after revision `since`, up to `revision`. It applies to a copy of the same
# epoch that has reached `since`. Any other copy must call /cogs/get_map_update.

string epoch  # Random, and new with each start and reset. Its revision 0 is the empty map.
uint64 since
uint64 revision
uint64 latest  # The server's revision. A copy is whole once it has reached it.

ComponentFrame[] components  # All of them, the merged map first
KeyframeState[] keyframes    # New or changed
Block[] blocks               # New or changed. One may come in an earlier update than its keyframe.
uint32[] removed_keyframes
uint32[] removed_blocks
