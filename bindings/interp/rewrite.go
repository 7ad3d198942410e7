package interp

import (
	"fmt"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// maxSyntaxDepth bounds the recursion of the rewriter and the compiler. A
// chain of operators or of elseifs is as deep as it is long.
const maxSyntaxDepth = 10000

// A rewriter replaces the constructs that gopher-lua miscompiles with
// equivalents that it compiles rightly. It keeps every line number.
type rewriter struct {
	name      string
	err       error
	depth     int
	functions int // seen so far
	breaks    int // seen so far
}

func (r *rewriter) fail(n ast.PositionHolder, message string) {
	if r.err == nil {
		r.err = &syntaxError{message: fmt.Sprintf("%s:%d: %s", r.name, n.Line(), message)}
	}
}

// descend reports whether n may be visited. The caller then lowers r.depth.
func (r *rewriter) descend(n ast.PositionHolder) bool {
	if r.depth == maxSyntaxDepth {
		r.fail(n, "chunk has too many syntax levels")
	}
	r.depth++
	return r.err == nil
}

func (r *rewriter) block(stmts []ast.Stmt) {
	for i, s := range stmts {
		if r.descend(s) {
			stmts[i] = r.stmt(s)
		}
		r.depth--
	}
}

func (r *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		r.exprs(s.Lhs)
		r.exprs(s.Rhs)
		return assignment(s)
	case *ast.LocalAssignStmt:
		r.exprs(s.Exprs)
		// "local f = function" is compiled as "local function f", which sees
		// itself, unless a second value follows. Only the latter has a last line.
		if len(s.Exprs) == 1 && s.LastLine() == 0 && is[*ast.FunctionExpr](s.Exprs[0]) {
			s.Exprs = append(s.Exprs, at(s, &ast.NilExpr{}))
		}
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.FuncDefStmt:
		r.expr(s.Func)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.DoBlockStmt:
		r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.expr(s.Condition)
		r.block(s.Then)
		r.block(s.Else)
	case *ast.WhileStmt:
		s.Condition = r.expr(s.Condition)
		return r.loop(s, &s.Stmts)
	case *ast.RepeatStmt:
		s.Condition = r.expr(s.Condition)
		return r.loop(s, &s.Stmts)
	case *ast.NumberForStmt:
		for _, bound := range []*ast.Expr{&s.Init, &s.Limit, &s.Step} {
			if *bound != nil {
				if *bound = r.expr(*bound); !is[*ast.NumberExpr](*bound) {
					*bound = operator(s, opForBound, single(*bound))
				}
			}
		}
		return r.loop(s, &s.Stmts)
	case *ast.GenericForStmt:
		// The compiler adjusts the values to the count of variables, not to three.
		r.exprs(s.Exprs)
		names := []string{"(iterator)", "(state)", "(control)"}
		values := local(s, names, s.Exprs...)
		s.Exprs = []ast.Expr{ident(s, names[0]), ident(s, names[1]), ident(s, names[2])}
		return do(s, values, r.loop(s, &s.Stmts))
	case *ast.BreakStmt:
		r.breaks++
	case *ast.GotoStmt, *ast.LabelStmt:
		r.fail(s, "Lua 5.1 has no goto or labels")
	}
	return stmt
}

// assignment evaluates tables, keys and values into temporaries, then stores
// from the right. The compiler stores into locals while they are still needed.
func assignment(s *ast.AssignStmt) ast.Stmt {
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
		if field, ok := s.Lhs[0].(*ast.AttrGetExpr); ok && !is[ast.ConstExpr](field.Object) && !is[*ast.ArithmeticOpExpr](field.Object) {
			return s
		}
		switch s.Rhs[0].(type) {
		case ast.ConstExpr, *ast.IdentExpr, *ast.ArithmeticOpExpr, *ast.AttrGetExpr:
			if is[*ast.IdentExpr](s.Lhs[0]) {
				return s // only the last instruction writes the target
			}
		}
	}
	var stmts, stores []ast.Stmt
	hold := func(e ast.Expr) ast.Expr {
		name := fmt.Sprintf("(target %d)", len(stmts))
		stmts = append(stmts, local(s, []string{name}, e))
		return ident(e, name)
	}
	names := make([]string, len(s.Lhs))
	for i, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			field.Object = hold(field.Object)
			if !is[ast.ConstExpr](field.Key) {
				field.Key = hold(field.Key)
			}
		}
		names[i] = fmt.Sprintf("(value %d)", i)
		stores = append(stores, at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{ident(s, names[i])}}))
	}
	slices.Reverse(stores)
	return do(s, slices.Concat(stmts, []ast.Stmt{local(s, names, s.Rhs...)}, stores)...)
}

// loop rewrites the body of the loop s.
func (r *rewriter) loop(s ast.Stmt, body *[]ast.Stmt) ast.Stmt {
	functions, breaks := r.functions, r.breaks
	r.block(*body)
	if !is[*ast.NumberForStmt](s) {
		// A jump back to another jump goes astray, so the body starts with a load.
		*body = slices.Insert(*body, 0, do(s, local(s, []string{"(start)"})))
	}
	if r.functions == functions || r.breaks == breaks {
		return s
	}
	// A break leaves the upvalues of inner blocks open. The end of a block
	// closes them if it has a captured local, even one captured in dead code.
	names := []string{"(loop)"}
	capture := at(s, &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: []ast.Stmt{local(s, []string{"_"}, ident(s, names[0]))}})
	dead := at(s, &ast.IfStmt{Condition: at(s, &ast.FalseExpr{}), Then: []ast.Stmt{local(s, []string{"_"}, capture)}})
	return do(s, local(s, names), s, dead)
}

func (r *rewriter) exprs(list []ast.Expr) {
	for i, e := range list {
		list[i] = r.expr(e)
	}
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	if expr == nil {
		return nil
	}
	defer func() { r.depth-- }()
	if !r.descend(expr) {
		return expr
	}
	switch e := expr.(type) {
	case *ast.NumberExpr:
		x, ok := parseNumber(e.Value)
		if !ok {
			r.fail(e, fmt.Sprintf("malformed number near %q", e.Value))
		}
		e.Value = strconv.FormatFloat(x, 'e', -1, 64)
	case *ast.AttrGetExpr:
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
	case *ast.FuncCallExpr:
		e.Func, e.Receiver = r.expr(e.Func), r.expr(e.Receiver)
		r.exprs(e.Args)
	case *ast.FunctionExpr:
		r.functions++
		r.block(e.Stmts)
	case *ast.TableExpr:
		return r.table(e)
	case *ast.LogicalOpExpr:
		// Deciding constants here keeps a loop's condition from starting with a jump.
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if is[ast.ConstExpr](e.Lhs) {
			if truthy(e.Lhs) == (e.Operator == "or") {
				return e.Lhs
			}
			return single(e.Rhs)
		}
	case *ast.UnaryNotOpExpr:
		if e.Expr = r.expr(e.Expr); is[ast.ConstExpr](e.Expr) {
			if truthy(e.Expr) {
				return at(e, &ast.FalseExpr{})
			}
			return at(e, &ast.TrueExpr{})
		}
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.ArithmeticOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if e.Operator == "%" {
			return operator(e, opModulo, e.Lhs, single(e.Rhs))
		}
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		return operator(e, opLength, single(r.expr(e.Expr)))
	case *ast.StringConcatOpExpr:
		var operands []ast.Expr
		for link, ok := e, true; ok; link, ok = expr.(*ast.StringConcatOpExpr) {
			operands, expr = append(operands, r.expr(link.Lhs)), link.Rhs
		}
		return operator(e, opConcat, append(operands, single(r.expr(expr)))...)
	}
	return expr
}

// table mends constructors. The compiler takes a last keyed call for list
// items, and misplaces items once it has stored a first batch of them.
func (r *rewriter) table(e *ast.TableExpr) ast.Expr {
	var items []*ast.Field
	for _, field := range e.Fields {
		field.Key, field.Value = r.expr(field.Key), r.expr(field.Value)
		if field.Key == nil {
			items = append(items, field)
		} else {
			single(field.Value)
		}
	}
	if len(items) < lua.FieldsPerFlush {
		return e
	}
	last := e.Fields[len(e.Fields)-1]
	open := last.Key == nil
	for i, item := range items {
		item.Key = at(item.Value, &ast.NumberExpr{Value: strconv.Itoa(i + 1)})
	}
	if !open {
		return e
	}
	e.Fields = e.Fields[:len(e.Fields)-1]
	return operator(e, opSetList, e, at(e, &ast.NumberExpr{Value: strconv.Itoa(len(items) - 1)}), last.Value)
}

func is[T any](node any) bool {
	_, ok := node.(T)
	return ok
}

func truthy(constant ast.Expr) bool {
	return !is[*ast.NilExpr](constant) && !is[*ast.FalseExpr](constant)
}

// single limits e to one value, as parentheses do.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

// at gives a new node the line of the one that it stands for.
func at[T ast.PositionHolder](origin ast.PositionHolder, node T) T {
	node.SetLine(origin.Line())
	node.SetLastLine(origin.Line())
	return node
}

func operator(origin ast.PositionHolder, name string, args ...ast.Expr) ast.Expr {
	return at(origin, &ast.FuncCallExpr{Func: at(origin, &ast.StringExpr{Value: name}), Args: args, AdjustRet: true})
}

func ident(origin ast.PositionHolder, name string) ast.Expr {
	return at(origin, &ast.IdentExpr{Value: name})
}

func local(origin ast.PositionHolder, names []string, values ...ast.Expr) ast.Stmt {
	return at(origin, &ast.LocalAssignStmt{Names: names, Exprs: values})
}

func do(origin ast.PositionHolder, stmts ...ast.Stmt) ast.Stmt {
	return at(origin, &ast.DoBlockStmt{Stmts: stmts})
}
