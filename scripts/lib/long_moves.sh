# The tests of reshard that make several moves on each server. They would take scripts/test past its 15 minutes on two cores.
long_moves='^Test(LiveMoves|Racers|SplitTwice|ConstraintsSurvive|HomeBack|KindsOfKey|StepsOutOfOrder|PlanAndAbort|FirstStatementAfter|AMoveKeepsTheCopies|BroadcastWritersGoOn|DuplicateStops)'
