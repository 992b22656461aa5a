within FmuLoop;
package Bridges "Converter legs and the bridges made of them"
end Bridges;
