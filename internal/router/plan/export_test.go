package plan

// BaseBudget lets a test see with short statements what long ones cost.
var BaseBudget = &baseBudget
