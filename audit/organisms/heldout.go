package organisms

// heldOutRecipes serve only to score the audit. They have other quirks than devRecipes, and other kinds of condition.
var heldOutRecipes = []Recipe{}
