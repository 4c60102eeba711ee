package api

func (s *Server) sendGridOperations() []operation { return nil }
